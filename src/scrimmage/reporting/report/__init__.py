"""A report on some runs, as one HTML file that needs no network."""
