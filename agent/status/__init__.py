"""How a gateway's status is worded, for the terminal, the pages and the messages."""
