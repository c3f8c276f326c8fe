"""A local Messages API that enforces thinking binding and prompt caching."""
