"""Seating players at a world, evaluating them, and the statistics of doing so."""
