"""Numbers in, scores out."""

from agent.detect.mahalanobis.model import Mahalanobis
from agent.detect.stare.stream import Stare

__all__ = ["Mahalanobis", "Stare"]
