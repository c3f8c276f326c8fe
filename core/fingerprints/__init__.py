"""The stored form of fingerprints, and ways to read it. Start at records.py."""
