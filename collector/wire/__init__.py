"""Reads each platform's requests and replies into the shape of the Messages API."""
