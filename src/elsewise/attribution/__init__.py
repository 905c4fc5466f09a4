"""Which inputs mattered? Ten attribution methods behind one interface."""
