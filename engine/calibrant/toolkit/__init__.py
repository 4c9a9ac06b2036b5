"""The engine's public names for a program that drives the referee itself, as the agents do.

The verbs load a study, run and write in one call. These modules offer the same steps one by one.
Each lists its public names in `__all__`, and docs/toolkit.md explains them.
"""
