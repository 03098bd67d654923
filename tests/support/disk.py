"""A full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def no_room():
    """A limit on the size of this process's files fails its writes as a full disk would."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
