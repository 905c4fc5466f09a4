"""The user's network behind one interface, frozen and with its feature taps."""
