"""Playing: the driver that steps a world with its players, and what records their steps."""
