"""Records, as they arrive, read as events."""
