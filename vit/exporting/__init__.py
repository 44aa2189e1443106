"""`vit.export`: a model in another library's format. In reading order:

export.py              write a draft, check it, and give it its name
checking.py            whether an export computes what the model does
onnx.py                the format ONNX
stock.py               a model as timm and transformers would build it
timm.py                the format timm
timm_architectures.py  each family's name and sizes in timm
transformers.py        the format transformers
folders.py             replacing an export that is a folder
tools.py               small things that every format needs
"""
