"""Finds what differs between two histories, and names each change. Start at changes.py."""
