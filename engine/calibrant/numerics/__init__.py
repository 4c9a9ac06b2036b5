"""Numerical building blocks that are fast on every back end and know nothing of studies."""
