"""Where the two packages live. Everything else is in pyproject.toml.

`kernels/` is a source root and not a package: a package of that name would hide Hugging Face's
`kernels` and break `from transformers import ViTModel`.
"""

from setuptools import find_packages, setup

setup(
    packages=find_packages(include=["vit", "vit.*"]) + find_packages("kernels"),
    package_dir={"vit": "vit", "vit_kernels": "kernels/vit_kernels"},
    package_data={"": ["py.typed", "*.html"]},
)
