"""A strategy walked forward: `schedule`, `forecast`, `simulate`, `compare` and `assess`."""
