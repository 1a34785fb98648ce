"""Searching settings, and comparing models. `ray_jobs` runs the trials."""
