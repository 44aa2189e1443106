"""Classifying point clouds. In reading order:

sampling.py    centres that are spread evenly, and the points around each
models/        groups as patches, Point Transformer and PCT
data/          from files of points or meshes to what the models take
training/      the loss, the augmentation and the recipes
task.py        what the commands call
predict.py     the likeliest labels of files
explaining.py  a cloud coloured by attention, which plots.py draws
"""
