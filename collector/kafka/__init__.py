"""Puts spans on Kafka."""
