"""`tune`: a search for settings, made of ordinary runs on one cache entry."""
