"""Figures that judge counterfactuals, whoever made them."""
