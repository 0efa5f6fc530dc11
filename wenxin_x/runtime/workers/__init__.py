"""Runs one function in several processes, through a back end's own launcher."""
