"""Operators' commands to a running daemon, through its control socket or the upstream broker.

The command's side: `client` and `remote.client`. What is sent: `requests` and `local_requests`.
The daemon's side: `server` and `remote.receiver` receive a request, and `operations` carries it
out on the main thread, which other threads reach through `queries`.
"""
