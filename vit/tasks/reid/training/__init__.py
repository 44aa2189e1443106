"""From photos of individuals to a trained model.

losses.py     the batch-hard triplet loss
batches.py    P×K batches: P individuals with K photos each
objective.py  identity plus triplet loss, over the global feature and the local ones
photos.py     what the learning blocks read: augmented pixels, or the frozen blocks' tokens
recipes.py    the settings, and which suit which data
sizing.py     the size at which the photos are seen
starting.py   from a plan to a model
preparing.py  all that a run needs, and what it adds to the model when it ends
"""
