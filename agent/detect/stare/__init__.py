"""The parts of STARE. `agent.detect.Stare` and `agent.detect.live_stare` are the ways in."""
