"""Getting files, and keeping them in the cache."""
