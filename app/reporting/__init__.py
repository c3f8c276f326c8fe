"""A report as text, CSV and DataFrames."""
