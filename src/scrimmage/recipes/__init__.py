"""Recipes, and the one place where names become objects."""
