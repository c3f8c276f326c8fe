"""The wiring of `serve`, `collect` and `process`. Start at server.py."""
