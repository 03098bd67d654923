"""Tells people of incidents, through Apprise.

A *notice* is a condition that people are told of, and a *notification* is a message about one or
more notices. An *address* is one `notify` entry of the site file or the office file.

notifier.py  what the daemon and `fleet` call; each address's tries, pauses and problems
policy.py    what one address is to be sent, and when; it does no I/O
wording.py   the title and the text of a notification
stored.py    the policy's state, as the JSON that is stored
processes.py starts the child process, and exchanges jobs and outcomes with it
child.py     the child process, which alone imports Apprise
types.py     the types that these share
"""
