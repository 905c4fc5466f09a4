"""What every method shares: statuses, errors, limits, storage and progress."""
