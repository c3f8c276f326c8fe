"""Names the edit behind each Claude thinking mismatch and prices each prompt-cache miss."""
