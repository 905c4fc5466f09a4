"""The cheapest change that a person can really make."""
