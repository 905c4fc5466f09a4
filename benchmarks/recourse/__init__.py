"""Recourse beside its peers, on German credit, Taiwan credit and Adult."""
