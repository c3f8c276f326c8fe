"""Decides causes, for the pipeline and `audit` alike. It needs only the plain install.

Start at request.py, which analyses one request. driver.py runs it for many at once.
"""
