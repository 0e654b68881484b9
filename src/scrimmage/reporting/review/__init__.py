"""The review of a game of mahjong, as text and as a page."""
