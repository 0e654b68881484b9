"""Small classic games."""
