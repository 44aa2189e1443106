"""Multi-label classification: any number of labels for each image. In reading order:

objective.py     a sigmoid and a binary cross-entropy for each label
task.py          what `vit.train`, `vit.evaluate` and `vit.predict` call
metrics.py       from logits to mAP and F1
plots.py         each label's precision against its recall
predict.py       the labels that apply to an image

What it shares with regression is in vit/tasks/targets.py.
"""
