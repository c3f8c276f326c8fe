"""Checks that a gateway keeps thinking blocks valid, with a few real requests."""
