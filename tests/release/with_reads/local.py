"""Settings of one machine."""

BONUS = 1
