"""The operating system: the clock, the log, waking a thread, and a small socket server."""
