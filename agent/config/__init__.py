"""The site file as types. Each key's default and allowed range is stated here alone.

The docstrings of a Section and of its keys are shown to users: `stare-agent schema` prints them as
descriptions.
"""
