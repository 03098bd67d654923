"""Which devices have a place, how often they report, and when they are silent."""
