"""Other people's computers as workers. They pull jobs over HTTP, and neither side trusts the other."""
