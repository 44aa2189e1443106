"""What the tasks share that put each example in one class, be it an image or a point cloud.

task.py      the scores, the table and the pictures of a run
metrics.py   from logits to accuracy, F1 and AUC
plots.py     the confusion matrix and the worst mistakes
ranking.py   the likeliest labels, as `vit predict` gives them
"""
