"""Classification: one label for each image. In reading order:

objective.py     cross-entropy on augmented images
task.py          what `vit.train`, `vit.evaluate` and `vit.predict` call
sources.py       class folders, idx files, tables and named data sets
recipes.py       the named recipes, and which suits which data
models.py        from a plan to the model that it trains
predict.py       the likeliest labels of image files
folds.py         what `vit.crossval` trains on each fold

distillation.py and pruning.py are two more objectives. The scores and the plots are in ../one_label/.
"""
