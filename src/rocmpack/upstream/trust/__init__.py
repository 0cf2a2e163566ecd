"""Whose signature an archive needs, and the check of it."""
