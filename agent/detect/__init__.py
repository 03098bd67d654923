"""Numbers in, scores out."""

from agent.detect.stare.stream import Stare

__all__ = ["Stare"]
