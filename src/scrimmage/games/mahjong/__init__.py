"""Riichi mahjong for four players: its world, features and bots, and the mjai format."""
