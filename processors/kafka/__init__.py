"""Takes spans from Kafka."""
