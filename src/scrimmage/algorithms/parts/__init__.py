"""Parts that any fitting algorithm can use."""
