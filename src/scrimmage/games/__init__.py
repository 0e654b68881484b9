"""Compiled games: their rules and their bots."""
