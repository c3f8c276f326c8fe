"""Where a command reads or imports: a server, a data folder or ClickHouse. Start at source.py."""
