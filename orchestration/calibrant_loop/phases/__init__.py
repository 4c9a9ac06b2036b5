"""The phases that several kinds of run share, and the desk that they work at."""
