"""Fails a test whose calls to Claude edit history. Start at watch.py."""
