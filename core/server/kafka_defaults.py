"""Apart from core.kafka, so that a command's help need not import the Kafka client."""

DEFAULT_TOPIC = "prefixwatch-spans"
DEFAULT_GROUP = "prefixwatch"
MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")
