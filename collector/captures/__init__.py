"""Capture files: HTTP exchanges with their full text."""
