"""A run's messages, as pure functions of its record."""
