"""`vit.bench`: our attention kernel beside the reference and PyTorch's SDPA. In reading order:

workload.py   the sizes of a problem, and whether it fits in memory
floor.py      the least that any implementation must move, and the least time that it can take
measuring.py  one implementation: checked, timed, and its bytes counted
attention.py  `bench`, which does that for each implementation and length
machine.py    what is recorded of the hardware
tables.py     the results as tables, for a terminal or for Markdown
plot.py       the results as a picture
"""
