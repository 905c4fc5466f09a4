"""Plans for a model that can only be asked, not read."""
