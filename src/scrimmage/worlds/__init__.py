"""Adapters that turn Gymnasium and PettingZoo environments into worlds."""
