"""The office's view of many gateways, built from what they publish on the upstream broker."""
