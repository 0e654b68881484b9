"""Monte-Carlo Q-learning: offline from logs or an expert, then online."""
