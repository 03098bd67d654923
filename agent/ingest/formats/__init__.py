"""Payload formats: bytes in, plain values or points out."""
