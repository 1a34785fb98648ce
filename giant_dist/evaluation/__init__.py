"""Measures of a model's ratings, rankings and clusters."""
