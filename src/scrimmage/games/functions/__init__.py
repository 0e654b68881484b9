"""Games that are two plain functions on the arrays of one game, compiled by Numba."""
