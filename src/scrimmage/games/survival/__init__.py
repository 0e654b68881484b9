"""A persistent world of foraging and combat, after Neural MMO (Suarez et al., 2019)."""
