"""Inputs, forecasters and the walk-forward loop."""
