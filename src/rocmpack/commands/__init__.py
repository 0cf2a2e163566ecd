"""Each command as a list of named steps."""
