"""Findings from calls at hand, with no server: `audit` and the pytest plugin. Start at audit.py."""
