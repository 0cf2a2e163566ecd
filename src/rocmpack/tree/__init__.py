"""Paths, and the facts about the files at them."""
