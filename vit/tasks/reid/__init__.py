"""Re-identification: an embedding in which photos of one individual lie close, even of one that was never learned.

models/      the networks: begin with base.py and transreid.py
training/    the losses, the P×K batches and the recipes
data/        folders, tables and Market-1501's layout
scoring.py   a split's embeddings
ranking.py   a query against the gallery, without the photos that would make it too easy
metrics.py   mAP and rank-k
naming.py    which known individual a photo shows, if any
predict.py   `vit predict`
plots.py     queries beside their matches
task.py      what the commands call
"""
