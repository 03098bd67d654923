"""The parts of `demo`: simulated machines, the processes around them, and the commentary."""
