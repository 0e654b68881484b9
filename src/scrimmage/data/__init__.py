"""Experience, and the replay buffer that keeps it."""
