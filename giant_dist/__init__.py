"""Explainable recommenders trained from reviews."""

from importlib import import_module
from typing import TYPE_CHECKING

from giant_dist.errors import GiantError

if TYPE_CHECKING:
    from giant_dist.api import fit
    from giant_dist.dgl_export import to_dgl
    from giant_dist.serving.recommender import Recommender
    from spark_jobs.frames import prepare

__all__ = ["GiantError", "Recommender", "fit", "prepare", "to_dgl"]
_MODULES = {
    "Recommender": "giant_dist.serving.recommender",
    "fit": "giant_dist.api",
    "prepare": "spark_jobs.frames",
    "to_dgl": "giant_dist.dgl_export",
}


def __getattr__(name: str) -> object:
    # They are imported on demand, so that `giant-dist --help` and Spark's executors do not pay for them.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
