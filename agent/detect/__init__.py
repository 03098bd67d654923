"""Numbers in, scores out."""

from agent.detect.mahalanobis import Mahalanobis
from agent.detect.stare.stream import Stare

__all__ = ["Mahalanobis", "Stare"]
