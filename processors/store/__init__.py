"""ClickHouse: the connection, the schema, and what is written to it. Start at database.py.

schema.py applies migrations/ and views/, and tables.py says what holds for every table. Spans go in
through journal.py and ingest.py, and come back through pool.py. disk.py and damage.py deal with a
disk that fills or fails.
"""
