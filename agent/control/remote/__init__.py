"""Signed commands to a gateway, through the upstream broker."""
