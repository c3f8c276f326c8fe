"""Builds finished calls into spans and sends them, away from the caller's thread."""
