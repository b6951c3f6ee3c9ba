"""Text classification that learns from every label."""
