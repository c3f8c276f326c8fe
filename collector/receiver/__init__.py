"""Receives OTLP over HTTP."""
