"""What the API, the page and the commands read from the database. Start at incidents.py."""
