"""Readings and time in, events out. Nothing here touches a socket, file, thread or clock."""
