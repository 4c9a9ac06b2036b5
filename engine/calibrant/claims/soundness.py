"""What every claim takes for granted: that the method sees the data."""

from calibrant.core.gate import ErrorRate

MISSED = ErrorRate(
    "missed", "share of strong effects missed", lambda seen: seen["missed"], lambda _: (0, 0.5)
)
