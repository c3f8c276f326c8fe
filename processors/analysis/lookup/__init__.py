"""Finds the exchanges that a request builds on. Start at links.py."""
