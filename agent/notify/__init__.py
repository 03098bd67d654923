"""Tells people of incidents, through Apprise.

notifier.py   joins the rest, and is what the daemon and `fleet` call
policy.py     what one address is to be sent, and when; it does no I/O
address.py    one address's tries, pauses and problem
records.py    the policy's state as bytes, for a caller that has a database
sender.py     runs child.py, the only process that imports Apprise
markup.py     keeps users' text from being read as markup
failures.py   says why a try failed, without repeating the URL
"""
