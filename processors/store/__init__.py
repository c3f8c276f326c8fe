"""Spans and findings in ClickHouse. docs/storage.md describes the tables and views."""
