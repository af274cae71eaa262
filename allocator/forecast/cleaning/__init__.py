"""Cleaning with noise: Zimmermann and Neuneier, "The Observer-Observation Dilemma in Neuro-Forecasting"."""
