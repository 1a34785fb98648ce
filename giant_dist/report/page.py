"""A model's report: one HTML page that needs no other file and runs no script."""

from importlib.resources import files

import jinja2
import numpy as np

from giant_dist.data.hashing import fixed_sample
from giant_dist.errors import GiantError
from giant_dist.evaluation import table
from giant_dist.explain.sources import SOURCES
from giant_dist.formats.arrays import load_array
from giant_dist.formats.model import CURVES, METRICS, WEIGHTS
from giant_dist.formats.storage import Location
from giant_dist.recommender import Recommender
from giant_dist.report import charts
from giant_dist.serving.answers import Answers

SAMPLE_USERS, SAMPLE_ITEMS = 4, 3
_MARK = b'<meta name="generator" content="giant-dist">'
_COUNTS = {
    "kept": "reviews",
    "users": "users",
    "items": "items",
    "train": "for training",
    "valid": "for validation",
    "test": "for testing",
}


def write_report(model: Location, out: Location) -> None:
    if out.exists() and (out.is_dir() or _MARK not in out.read_bytes()[:200]):
        raise GiantError(f"{out} is not a report of giant-dist, and is never replaced: choose another --out")
    answers = Answers(model)
    recommender, manifest, metrics = Recommender(answers), answers.manifest, (model / METRICS).read_json()
    topics, removal = recommender.topics(), metrics.get("clusters", {}).get("comprehensiveness")
    trained = np.flatnonzero(answers.ranker.user_reviews)
    users = map(answers.users.text, trained[fixed_sample(len(trained), SAMPLE_USERS)])
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
        (files(__package__) / "page.html").read_text()
    )
    page = template.render(
        name=f"{model.parent.name}/{model.name}",
        model=manifest["model"],
        fingerprint=manifest["dataset_fingerprint"],
        counts={
            label: manifest["counts"][name] for name, label in _COUNTS.items() if name in manifest["counts"]
        },
        main_tables=table.main_tables(metrics, ("test", "valid")),
        further_tables=table.further_tables(metrics),
        remarks=table.remarks(metrics),
        figure=table.figure,
        topics=topics,
        map=topics and charts.cluster_map(load_array(model / WEIGHTS / "centroids.npy"), topics),
        removal=removal and charts.removal_curves(removal),
        curves=charts.training_curves((model / CURVES).read_json()),
        samples={user: recommender.recommend_table(user, SAMPLE_ITEMS).to_pylist() for user in users},
        sources=SOURCES,
    )
    out.write_bytes(page.encode())
