"""Whether a network relies on a human concept."""
