"""From photos of individuals to splits. `opening.py` is the way in. In reading order:

sighting.py    what is known of a photo beside whom it shows
names.py       what the names of files and folders say
folders.py     a folder for each individual, or Market-1501's layout
table.py       a table with a row for each photo
tidying.py     junk, distractors, spellings, and splits that cannot serve as they are
opening.py     the photos become splits
validation.py  which individuals are set aside for validation
evidence.py    whether DATA is meant for re-identification
"""
