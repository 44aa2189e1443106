"""`vit.audit`: what is wrong with a labelled data set. In reading order:

run.py         the function, from DATA to a folder of findings
listing.py     every row of every split, however bad it is
opinions.py    what the other folds take each image for
labels.py      how likely each label is to be wrong
ranking.py     which rows can be judged, and all of them in the order of doubt
duplicates.py  the sets of copies, the most harmful first
sheets.py      the contact sheets
"""
