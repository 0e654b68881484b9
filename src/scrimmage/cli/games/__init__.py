"""A game's own command: each module here has a SUMMARY, ACTIONS, `add_arguments` and `run`, and imports little."""
