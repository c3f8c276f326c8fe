"""What the API, the page and the commands read from the database, and the little that they change.

Start at problems.py. A problem's state is decided in processors/store/views/problems.sql.
"""
