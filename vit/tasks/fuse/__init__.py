"""Classification of an image and a table's row, read together. In reading order:

encoder.py   a row's cells become numbers
fusions.py   four ways to join them with the image's features, and three baselines
model.py     backbone → adapter → fusion → reducer → classifier
task.py      what `vit.train`, `vit.evaluate` and `vit.predict` call
recipes.py   the named recipes
folds.py     what `vit.crossval` trains on each fold
"""
