"""Wiring only, one file a command."""
