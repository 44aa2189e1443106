"""Training a classifier of point clouds.

recipes.py    the settings, and which suit which data
starting.py   the model before its first step
augment.py    how a cloud is changed each time that it is seen
objective.py  the loss, and the groups that are found only once
"""
