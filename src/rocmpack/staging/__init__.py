"""Trees on disk: written from archives, and read back from built packages."""
