"""General helpers that know nothing of tasks or networks."""
