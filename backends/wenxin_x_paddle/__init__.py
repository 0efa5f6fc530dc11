"""The Paddle back end."""
