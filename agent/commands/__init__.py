"""One module for each command, with its arguments and its wiring, and the helpers they share."""
