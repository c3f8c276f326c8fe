"""Watches the calls that this process makes to Claude. `instrument` is the way in."""
