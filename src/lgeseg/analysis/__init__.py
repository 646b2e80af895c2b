"""Scores, measures and flags, as pure functions."""
