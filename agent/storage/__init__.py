"""The state file: its transactions, and what happens when it is damaged or the disk is full."""
