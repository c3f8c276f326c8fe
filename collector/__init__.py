"""An HTTP exchange becomes a span and reaches the pipeline. Start at builder.py."""
