"""The past, in the state file.

entries.py    incidents, mutes and operators' actions: a row each
summaries.py  each field by quarter of an hour: first in journal.py, then a row a field and day
retention.py  deletes what is too old or too much
"""
