"""What leaves the gateway: upstream messages, retained messages and notifications."""
