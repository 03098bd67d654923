"""What the gateway publishes to the upstream broker.

outbox.py           incidents, digests and alerts, kept on disk until they are delivered
incident_copies.py  a second copy of each incident, so that none is left open upstream for ever
retained.py         the retained status, and when retained messages are posted
report.py           the retained report, which gives the office all that the status leaves out
home_assistant.py   Home Assistant's discovery messages
send_queue.py       the outbox and the other messages, in the order of sending
publisher.py        publishes that queue, and deals with what the broker refuses
"""
