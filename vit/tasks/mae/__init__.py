"""Masked pretraining (He et al., 2022): hide most of an image, and learn to paint it back. It needs no labels.

masking.py            patches of pixels, and which of them are hidden
config.py             the sizes, and the settings that would let hidden pixels through
model.py              an encoder for the visible patches, and a small decoder that paints the others
objective.py          the loss in training, and the scores
recipes.py            how long and how fast it learns, and the model that suits the data
starting.py           the model before its first step
opening.py            images without their labels, from any kind of data
pictures.py           a masked image beside its reconstruction
predict.py            each file's reconstruction error
from_transformers.py  checkpoints such as facebook/vit-mae-base
task.py               all of that, as `vit train --task mae` uses it
"""
