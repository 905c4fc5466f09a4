"""Brain scans: preparing them, their geometry, and their regions."""
