"""Deep Q-learning, with a dueling head and a success memory."""
