"""Anomalies and stuck values: readings -> summaries -> baseline -> residual -> control charts."""
