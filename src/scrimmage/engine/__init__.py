"""The loop, checkpoints, the store and the executors. Knows only core."""
