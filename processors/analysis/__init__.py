"""Decides causes, for the pipeline and `audit` alike. It needs only the plain install."""
