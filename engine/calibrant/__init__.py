"""Calibrant measures whether an analysis has the error rate that it claims."""
