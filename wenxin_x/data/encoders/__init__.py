"""Turn a chunk of examples into model rows, a column at a time."""
