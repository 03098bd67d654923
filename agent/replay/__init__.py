"""Recordings, as people save them: tables and captures."""
