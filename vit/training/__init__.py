"""Training and evaluation. In reading order:

recipes.py      every setting of a run, and which recipe suits which data
loop.py         the one training loop
optimizers.py   AdamW, and Muon for the weight matrices
pieces.py       how many pieces a batch is cut into, to fit a GPU's memory
metrics.py      from logits to accuracy, F1 and AUC
run.py          `vit.train`: data and model in, a run folder out
crossval.py     `vit.crossval`: images with a table, over the folds of folds.py

distillation.py and pruning.py change the loop's loss.
"""
