"""For AWS Lambda's own Python runtime."""

import agent


def handler(event, context):
    agent.converse()
