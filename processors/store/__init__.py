"""Spans and findings in ClickHouse. docs/storage.md describes the tables and views.

Start at schema.py for the tables, and at ingest.py for how a span gets in.
"""
