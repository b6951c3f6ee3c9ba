"""Text becomes integers here: characters, then tokens, then feature keys."""
