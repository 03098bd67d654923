"""The few values that every package shares: times, readings, events, the status, and text."""
