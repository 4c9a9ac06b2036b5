"""Draws with known truth, from a real study."""
