"""What to do about each finding. Start at fixes.py."""
