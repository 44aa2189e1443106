"""One folder for each task, with its readers, models, loss, metrics, pictures and recipes.

A task subclasses `Task` in vit/training/task.py, and has one line in vit/registry.py.
targets.py holds what multilabel/ and regress/ share, dense/ what segment/ and detect/ do,
and one_label/ what classify/ and points/ do. thresholds.py serves detect/ and reid/.
"""
