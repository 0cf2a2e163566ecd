"""The lock: the facts about one release's archives, as text that diffs well."""
