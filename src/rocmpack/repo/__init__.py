"""The user's packaging repository. All writes go through its journal, and are undone on failure."""
