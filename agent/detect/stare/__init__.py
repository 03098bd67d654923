"""The parts of STARE. `agent.detect.Stare` and `agent.detect.stare.live` are the ways in."""
