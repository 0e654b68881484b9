"""The command line: argument parsing over the Python API, and nothing else."""
