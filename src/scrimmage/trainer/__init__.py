"""Builds a run from its settings, and carries it from checkpoint to checkpoint."""
