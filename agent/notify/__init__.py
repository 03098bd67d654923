"""Tells people of incidents, through Apprise.

A *notice* is a condition that people are told of, and a *notification* is a message about one or
more notices. A *thread* is the notices that belong together, such as those of one asset. An
*address* is one `notify` entry of the site file or the office file, and has one or more
*recipients*.

notifier.py  what the daemon and `fleet` call
address.py   one address: its recipients' tries, pauses and problems
policy.py    what one recipient is to be sent, and when; it does no I/O
digest.py    the same for an address that gets one message a day
overview.py  what a gateway's digest says besides its incidents
rota.py      the times at which nobody would be told
problems.py  notices of a gateway's own faults
wording.py   the title and the text of a notification
answering.py its link and its buttons
tokens.py    the signed token with which a notification is answered
taps.py      reads the taps on ntfy's buttons
stored.py    the policy's state, as the JSON that is stored
processes.py starts the child process, and exchanges jobs and outcomes with it
child.py     the child process, which alone imports Apprise, with services.py and failures.py
types.py     the types that these share
"""
