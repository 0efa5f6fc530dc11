"""What `spans` and `relations` share: how their files are read, and how predictions are scored and shown."""
