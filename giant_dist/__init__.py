"""Explainable recommenders trained from reviews."""
