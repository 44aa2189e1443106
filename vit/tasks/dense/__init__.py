"""No task itself: what segmentation, detection and re-identification share, since each is built on a backbone.

maps.py      choosing, resizing and mixing the maps
frozen.py    a frozen backbone's maps, computed once
starting.py  choosing a model to start from, and taking over its weights
preparing.py reading and checking, before the first step
"""
