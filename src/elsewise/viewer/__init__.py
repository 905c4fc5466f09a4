"""The browser view of a results folder. It needs neither the model nor torch."""
