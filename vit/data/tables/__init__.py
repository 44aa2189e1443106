"""Tables that list images. In reading order:

options.py      what a user can say about a table
sheets.py       a CSV or Excel file becomes cells of text
fields.py       cells become numbers and categories
identifiers.py  whether a column only tells rows or patients apart
columns.py      which column is the image, the label, the patient or the split
label_kinds.py  whether the labels are a class, several labels or measurements
targets.py      several labels and measurements become numbers
features.py     which columns a model may learn from
finder.py       a cell becomes the path of an image
image_table.py  the rows become splits
listing.py      the rows become the images that a trained model is asked about
kept.py         the cells of those rows, as the results repeat them
results.py      a model's answers become rows
writing.py      rows become a CSV or Excel file

All but the first and the last two import pandas, which is slow, so other modules import them only for a table.
"""
