"""From a hand-written PKGBUILD to a recipe."""
