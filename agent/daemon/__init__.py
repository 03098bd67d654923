"""The running agent. `loop` is its main thread, and the other modules are that thread's jobs."""
