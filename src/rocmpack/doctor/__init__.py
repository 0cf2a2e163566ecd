"""Examining an installed ROCm and the applications that are to use it. Nothing is run."""
