"""Agents that plan in a model that they learned."""
