"""EfficientZero V2 (Wang et al., 2024): learning from few steps by planning in a learned model."""
