"""All that may alter a request. Both parts are off unless the user asks for them.

Start at beta.py, which asks the API to report drops. recovery.py retries a binding 400.
"""
