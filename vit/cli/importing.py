"""Imports that wait until a command runs: PyTorch, and the user's code."""

import gc
import sys
from importlib import import_module
from pathlib import Path


def import_torch_quickly() -> None:
    """PyTorch makes some 200,000 objects that live to the end, and the garbage collector need not look at them.

    It would do so many times during the import, and again as Python exits.
    """
    if "torch" in sys.modules:
        return
    gc.disable()
    import_module("torch")
    gc.freeze()
    gc.enable()


def import_users_code(name: str) -> None:
    """A file such as variants/gated.py, or a module that is installed or in the current folder.

    Only what is named on the command line is imported, never what a stored file names.
    """
    path = Path(name).expanduser()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise ValueError(f"--import {name}: no such file")
    module = path.stem if is_file else name
    if not module or module.startswith(".") or (is_file and "." in module):
        raise ValueError(f"--import {name}: Python cannot import that name")

    # As when Python runs a script, the file can import those beside it.
    sys.path.insert(0, str(path.parent.resolve() if is_file else Path.cwd()))
    try:
        imported = import_module(module)
    except ModuleNotFoundError as error:
        raise ValueError(f"--import {name}: {error}") from error
    if is_file and Path(imported.__file__ or "").resolve() != path.resolve():
        raise ValueError(f"--import {name}: another module is already called {module}, so rename the file")
