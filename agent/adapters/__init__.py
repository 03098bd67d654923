"""The outside: brokers, files, HTTP and systemd."""
