"""Counterfactual maps for images and volumes."""
