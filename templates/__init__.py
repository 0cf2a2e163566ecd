"""Templates of the generated files."""
