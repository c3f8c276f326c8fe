"""How each tool lays out one call. Start at known.py, which lists the layouts.

A layout is a module with `MARKS`, the members by which its records are known, and `entry`, which
maps a record onto the capture entry. docs/audit.md has a row for each.
"""
