"""Tables that list images. In reading order:

options.py      what a user can say about a table
sheets.py       a CSV or Excel file becomes cells of text
columns.py      which column is the image, the label, the patient or a feature
fields.py       the feature columns become numbers and categories
image_table.py  the rows become splits

All but the first import pandas, which is slow, so other modules import them only when they meet a table.
"""
