"""Finds what differs between two histories, and names each change. Start at changes.py.

Each rule has an example, written `as produced -> as replayed`. In those, U1 and A1 are the first
user and assistant messages, S is a system message, T1 is a thinking block, and [...] lists the
blocks of one message. A prime, as in U1', marks changed content.
"""
