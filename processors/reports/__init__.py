"""What was spent and wasted, why, and what to fix first. Start at build.py."""
