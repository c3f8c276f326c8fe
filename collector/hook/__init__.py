"""Watches the calls that this process makes to Claude.

`instrument` is the way in. `watching` lists what is patched, and `sending` is the one path that
every call takes, whichever client makes it.
"""
