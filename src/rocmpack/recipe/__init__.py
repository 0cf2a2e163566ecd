"""The recipe: what a maintainer wants, for any number of releases."""
