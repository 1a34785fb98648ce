"""Sentences that say why: section V of the GIANT paper."""
