"""Explainable recommenders trained from reviews."""

from typing import TYPE_CHECKING

from giant_dist.errors import GiantError

if TYPE_CHECKING:
    from giant_dist.recommender import Recommender

__all__ = ["GiantError", "Recommender"]


def __getattr__(name: str) -> object:
    # On demand, so that `giant-dist --help` and Spark's executors do not pay for it.
    if name == "Recommender":
        from giant_dist.recommender import Recommender

        return Recommender
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
