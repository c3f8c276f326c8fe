"""Builds finished calls into spans and sends them, away from the caller's thread.

Start at `exporter`, which builds each call. `spans` records it with the OpenTelemetry SDK,
`processor` keeps it until the collector has taken it, and `over_http` or `over_grpc` sends it with
the official exporter, to the `destination` that the environment names.
"""
