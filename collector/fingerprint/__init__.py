"""Turns prompts and replies into the records and digests of `core.fingerprints`."""
