"""`serve`: one thread speaks HTTP, and the calling thread runs the model."""
