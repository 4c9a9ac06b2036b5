"""Simulation studies of any kind: replicates, their cache, rates, and sequential tests.

Nothing here knows of genomics. The referee, the grids and `calibrant.estimate` are its clients.
"""
