"""Spans become findings, problems and reports. Start at pipeline/processor.py."""
