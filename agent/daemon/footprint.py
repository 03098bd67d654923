"""Keeps about 10 MB of code that the daemon never runs out of its memory."""

import importlib.util
import sys

import numpy as np

_UNUSED = ("f2py", "testing", "ma", "polynomial", "random", "ctypeslib")


def defer_unused_numpy() -> None:
    """Call this before SciPy is imported, whose `from numpy import *` would load all of these.

    Each still loads at its first real use.
    """
    for name in _UNUSED:
        spec = None if f"numpy.{name}" in sys.modules else importlib.util.find_spec(f"numpy.{name}")
        if spec is not None and spec.loader is not None:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)
