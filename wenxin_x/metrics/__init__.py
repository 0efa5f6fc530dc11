"""Scores for every task family, gathered one example at a time."""
