"""Plain data and protocols that every other room shares. Imports no sibling."""
