"""Apart from kafka.py, so that a command's help need not import the Kafka client."""

DEFAULT_TOPIC = "prefixwatch-spans"
DEFAULT_GROUP = "prefixwatch"
OAUTH, MSK_IAM = "OAUTHBEARER", "AWS_MSK_IAM"
MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", OAUTH, MSK_IAM)
