"""The classifiers of point clouds. They differ most in which points attend to which. In reading order:

base.py               what they all have, with the centres and neighbours of ../sampling.py
groups.py             groups of points in the place of patches, and then the ViT's own blocks
light.py              the default: the same idea, made cheap for a CPU
pct.py                PCT: offset attention between all centres
point_transformer.py  Point Transformer: vector attention between near neighbours

parts.py holds shared layers, and catalogue.py lists the names.
"""
