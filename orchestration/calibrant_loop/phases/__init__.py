"""The phases that several kinds of run share, and the runtime that they work in."""
