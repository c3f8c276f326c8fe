"""Takes spans from Kafka. Start at consumer.py."""
