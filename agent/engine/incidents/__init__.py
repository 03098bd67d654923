"""The state machine that opens and resolves incidents, and the checks that feed it."""
