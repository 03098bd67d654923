"""Commands to a running daemon, through the socket in its state folder."""
