"""Regression: one or more numbers for each image. In reading order:

objective.py     the squared error, in standard deviations
task.py          what `vit.train`, `vit.evaluate` and `vit.predict` call
metrics.py       MAE, RMSE and R²
plots.py         the answers against the truth
predict.py       the numbers for an image

The head that answers in the user's units is in vit/units.py, and what the task shares with
multi-label classification is in vit/tasks/targets.py.
"""
