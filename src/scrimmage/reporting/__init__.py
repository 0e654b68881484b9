"""What a run shows: logs and the terminal."""
