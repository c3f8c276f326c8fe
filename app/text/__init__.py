"""All that the commands print. Start at findings.py; table.py lays out every table."""
