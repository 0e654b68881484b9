"""OpenSpiel's games. Nothing imports OpenSpiel until one is asked for."""
