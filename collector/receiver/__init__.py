"""Receives OTLP over HTTP. Start at endpoint.py."""
