"""From the values of messages to readings: fields, joining, counters and repeats."""
