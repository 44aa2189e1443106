"""The networks that turn a photo into an embedding.

base.py       what all of them share: views to learn from, and the embedding that is made of them
head.py       BNNeck for the losses, and what a finished run adds: the whitening and the known individuals
transreid.py  TransReID, on any plain ViT: overlapping patches, side information, and a copy of the last block
jigsaw.py     how that block's patches are dealt out
rows.py       LA-Transformer's rows, and the model for any other backbone
"""
