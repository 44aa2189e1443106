"""What `vit.accelerate` does to a model. The model itself is never changed. In reading order:

acceleration.py  the module that it returns
route.py         which layers are swapped, and compilation
twins.py         a second set of modules around the same weights
layers.py        quicker layers, and which of the model's they stand in for
linear.py        the quickest matrix product on this machine, with GELU inside it
copies.py        with a precision, layers that compute from a copy of their weights
products.py      those copies: packed fp32 and bf16, and int8
class_token.py   the last block computes only the tokens that the head reads
pieces.py        on a CPU, a batch of large images passes a few at a time

precision.py is how a model runs in half precision.
"""
