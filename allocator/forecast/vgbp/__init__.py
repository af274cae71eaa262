"""Violation-guided learning: Wah and Qian, "Violation-Guided Learning for Constrained Formulation"."""
