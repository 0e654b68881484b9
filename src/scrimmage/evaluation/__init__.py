"""Scoring agents, choosing the best one, and the statistics of both."""
