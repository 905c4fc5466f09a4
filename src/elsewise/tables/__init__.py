"""The user's model of table rows, behind one interface."""
