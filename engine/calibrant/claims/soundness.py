"""What every claim takes for granted: that the method runs, and that it sees the data."""

from calibrant.claims.claim import TOLERANCE, Loss

MISSED = Loss(
    "missed", "share of strong effects missed", lambda seen: seen["missed"], lambda _: (0, 0.5)
)

# Each failure counts as a full loss, so more of them than the tolerance can never pass.
FAILURES = Loss(
    "failures",
    "share of runs that failed",
    lambda seen: seen["failed"],
    lambda level: (0, (TOLERANCE - 1) * level),
)
