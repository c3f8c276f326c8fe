"""Decides which thinking blocks failed, and traces each failure to an edit.

Start at verdicts.py, and go on to mismatches.py.
"""
