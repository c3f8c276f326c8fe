"""An HTTP exchange becomes a span and reaches the pipeline."""
