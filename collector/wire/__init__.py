"""Reads each platform's requests and replies in the Messages API's shape. Start at routes.py."""
