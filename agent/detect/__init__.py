"""The detectors: numbers in, scores out. `Mahalanobis` and `Stare` are the public library."""

from agent.detect.mahalanobis.model import Mahalanobis
from agent.detect.stare.stream import Stare

__all__ = ["Mahalanobis", "Stare"]
