"""The past, in the state file.

recorder.py    feeds the history from the engine, answers queries, and deletes what is too old
entries.py     incidents, mutes, limits and operators' actions: a row each
aggregates.py  each field by quarter of an hour: first in a journal, then a row a field and day
columns.py     the arithmetic and the encoding of those aggregates
"""
