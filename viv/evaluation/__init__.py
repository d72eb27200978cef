"""Scoring against a benchmark's truth. No method imports this."""
