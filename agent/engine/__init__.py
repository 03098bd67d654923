"""Messages in, events out, with no socket, file, thread or clock.

Start with `Device.take` in device.py, which is the whole way from a reading to its events.
engine.py is the interface that the daemon and `replay` call.
"""
