"""Long-lived worker processes that run scripts, commands and plain functions."""
