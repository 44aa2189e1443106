"""One training loop and one run folder, which know no task.

The loop, in reading order:

objective.py     all that the loop knows of a task: a loss for each example, and a score
recipe.py        the settings of the loop
loop.py          the loop itself
optimizers.py    AdamW, SGD, and Muon for the weight matrices
accumulation.py  gradient accumulation: the pieces into which a batch is cut
gradient_checkpointing.py  less memory, for a second forward pass
runner.py        running a model without training it
distributed.py   several processes

The run folder:

task.py          all that `vit.train`, `vit.evaluate` and `vit.predict` know of a task
request.py       what the user asked for
settings.py      the names that `--set` takes
default_model.py what a run starts from when no model is named
plan.py          every setting of a run: its run.json
beginning.py     which images a run learns from, and by what plan
run.py           `vit.train`: data and a model in, a run folder out
evaluate.py      `vit.evaluate`
folder.py        the folder's files, and the rules that protect them
resume.py        the file from which a run continues
migrations.py    the run folders of earlier versions
memory.py        how many pieces of a batch fit on a GPU
features.py      a frozen body's outputs, computed once
extractor.py     those outputs image by image, from the cache or computed
feature_key.py   a hash of all that they depend on
feature_cache.py the file in which they are kept between commands
folds.py         the folds of a cross-validation
curves.py        the picture of a run's history
tensorboard.py   the same history, for TensorBoard
messages.py      what a run tells its user
watcher.py       notes and progress
"""
