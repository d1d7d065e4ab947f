"""The fault injection suite: `python -m tests.chaos`. Seeded, bounded, and on loopback only."""
