"""Samplers and simulated studies."""
