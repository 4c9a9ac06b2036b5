"""Orchestration: everything that starts a process or talks to a person."""
