"""`rocmpack slim`: a smaller copy of a tree or a wheel that no recipe made."""
