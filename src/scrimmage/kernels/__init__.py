"""Compiled functions on arrays. Each has a slow, obvious twin in the tests."""
