"""Turns prompts and replies into the records of `core.fingerprints`. Start at prompt.py."""
