"""Studies of a whole data set, in which each image is judged by a model that has not learned from it.

`vit.crossval` asks how good a model is:

crossval.py     the function: what is compared, and in which order
rows.py         the rows that may be scored, from folders, a table or a built-in set
study.py        one method trained and scored on every fold
progress.py     the methods that have finished, from which a study resumes
report.py       the scores, and every prediction
plots.py        the same as pictures
final_model.py  the arguments of `vit train` for a model like the ones that were scored

`vit.audit`, in the folder audit/, asks how good the data is. The folds of both come from vit/training/folds.py.
"""
