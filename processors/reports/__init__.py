"""What was spent and wasted, why, and what to fix first. ClickHouse does the sums."""
