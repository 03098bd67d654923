"""The read-only HTTP server, and a gateway's pages and metrics.

The fleet and the replay report use the server, the base templates and the charts too. The daemon
imports `gateway`, which must not import Jinja2 or the charts until a page is asked for.
"""
