"""Demo data, with its small classifiers."""
