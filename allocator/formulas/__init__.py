"""Formulas over dates and assets. They are parsed, never run as Python, and no function of theirs looks ahead."""
