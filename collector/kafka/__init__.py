"""Puts spans on Kafka. Start at sink.py."""
