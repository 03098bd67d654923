"""MQTT connections, built on paho.

client.py      paho's client, made to read messages in bulk
connection.py  one connection to a broker, and the errors that it can end with
link.py        a thread that keeps a connection up, and reconnects
subscriber.py  what that thread does for the local broker: subscribe, read and acknowledge
packet_ids.py  how skipped packet ids show that the broker has left out messages
inbox.py       the queue from that thread to the main thread
logins.py      the client id and the last will for each broker
topics.py      the topics that the agent publishes on
probe.py       short connections for the `check` and `inspect` commands
"""
