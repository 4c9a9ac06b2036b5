"""Coded faults."""
