"""Spans become findings."""
