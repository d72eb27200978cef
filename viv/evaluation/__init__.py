"""Scoring against a truth, and real tables whose truth is known."""
