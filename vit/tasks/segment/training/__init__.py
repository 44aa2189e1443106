"""How a segmentation model learns, in the order in which a run needs it.

recipes.py    the settings                       scale.py      how far the photos can be shrunk
starting.py   the model before its first step    tile_set.py   the tiles, with a frozen backbone's maps
augment.py    crops and warps                    objective.py  cross-entropy plus Dice

preparing.py puts the last three together for the training loop.
"""
