"""Demo data and data with known answers, with their small classifiers."""
