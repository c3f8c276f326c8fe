"""A report as CSV and DataFrames. Start at fetch.py."""
