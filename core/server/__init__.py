"""What the long-running commands share: listeners, access, Kafka and Grafana's names.

Start at service.py. This is the only part of `core` that may need the server extra.
"""
