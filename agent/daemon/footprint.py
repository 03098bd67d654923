"""Settings of the process that spare the daemon memory. They are made before it starts."""

import ctypes
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec

import numpy as np

_M_ARENA_MAX = -8
"""The parameter of glibc's `mallopt` that sets the number of heaps."""
UNUSED_NUMPY = ("f2py", "ma", "polynomial", "random", "testing")
"""`scipy.special` looks up every name in NumPy, which would load these parts and take 9 MB."""


def share_one_heap() -> None:
    """Make all threads allocate from one heap.

    glibc gives each its own heap, which gains nothing under the GIL and costs about 2 MB.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def defer_unused_numpy() -> None:
    """Let each of the UNUSED_NUMPY load only when something in it is used."""
    for name in UNUSED_NUMPY:
        if f"numpy.{name}" not in sys.modules and (spec := find_spec(f"numpy.{name}")):
            assert spec.loader is not None
            spec.loader = LazyLoader(spec.loader)
            sys.modules[spec.name] = vars(np)[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
