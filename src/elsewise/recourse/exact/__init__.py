"""The cheapest plan for a linear or tree model, with a proof, by branch and bound."""
