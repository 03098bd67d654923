"""The state file: its format and migrations, transactions, the outbox, and a full disk."""
