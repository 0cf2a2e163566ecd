"""The built-in recipe."""
