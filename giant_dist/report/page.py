"""A model's report: one HTML page that needs no other file and runs no script."""

from importlib.resources import files
from typing import Any

import jinja2

from giant_dist.console import say
from giant_dist.errors import GiantError
from giant_dist.evaluation import table
from giant_dist.evaluation.verdicts import scored_split, verdicts
from giant_dist.explain.sources import SOURCES
from giant_dist.report import charts
from giant_dist.report.definitions import DEFINITIONS
from giant_dist.report.headline import headline
from giant_dist.report.samples import sample_customers
from giant_dist.report.search_section import search_sections
from giant_dist.serving.loaded_model import LoadedModel
from giant_dist.serving.recommender import Recommender
from giant_dist.storage.folder import Manifest
from giant_dist.storage.location import Location
from giant_dist.storage.migrations import with_current_metric_names
from giant_dist.storage.model_folder import (
    CURVES,
    METRICS,
    MODEL,
    REPORT,
    SEARCH,
    StoredModel,
    is_report,
    read_model,
)

MOST_FETCHED_BYTES = 10**9
_COUNT_LABELS = {
    "kept": "rows",
    "users": "customers",
    "items": "items",
    "train": "for training",
    "valid": "for validation",
    "test": "for testing",
}
_PLOTTED_METRICS = {
    "train_loss": "loss",
    "valid_recall_at_20": "recall@20",
    "valid_rmse": "RMSE",
    "clusters_agreement": "agreement",
}
_NEGLIGIBLE_CHANGE = 1e-4
"""A mean squared change below this moves a rating by less than a hundredth of a point."""


def write_report(model: str | Location, out: str | Location | None = None) -> Location:
    """Write the report to `out`, or else into the model's folder, and return where it is."""
    folder = Location.of(model)
    page = Location.of(out) if out else folder / REPORT
    if page.exists() and not is_report(page):
        raise GiantError(f"{page} is not a report of giant-dist, and is never replaced: choose another --out")
    page.write_bytes(read_model(folder, _whole_report))
    return page


def report_of_run(folder: Location, written: Location, facts: Manifest) -> bytes:
    """Return the report for MLflow, from the small files alone. It shows no customer and quotes no review."""
    names = [name for name in (METRICS, CURVES, SEARCH) if (written / name).exists()]
    return _render(folder, facts, {name: (written / name).read_json() for name in names})


def _whole_report(stored: StoredModel) -> bytes:
    names = MODEL.files(stored.folder, stored.manifest)
    entries = {
        name: with_current_metric_names(stored.read_json(name))
        for name in (METRICS, CURVES, SEARCH)
        if name in names
    }
    # The sample customers need the whole model, and so do the topics of the released formats.
    manifest, customers = stored.manifest, []
    if stored.bytes_to_fetch <= MOST_FETCHED_BYTES or "topics" not in entries[METRICS]:
        model = LoadedModel(stored)
        manifest, customers = model.manifest, sample_customers(model)
        entries[METRICS]["topics"] = Recommender(model).topics()
    else:
        say("The report has no sample customers, for which the whole model would have to be fetched")
    topics, discs = entries[METRICS]["topics"], []
    if len(topics) > 2:
        discs = charts.topic_map(
            stored.read_weights("centroids")[manifest["topic_model"]]["centroids"], topics
        )
    return _render(stored.folder, manifest, entries, customers=customers, discs=discs)


def _render(folder: Location, manifest: Manifest, entries: dict[str, Any], **of_model: Any) -> bytes:
    metrics = entries[METRICS]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((files(__package__) / "page.html").read_text())
    removal = metrics.get("clusters", {}).get("comprehensiveness")
    page = template.render(
        name=f"{folder.parent.name}/{folder.name}",
        manifest=manifest,
        counts={
            label: manifest["counts"][name]
            for name, label in _COUNT_LABELS.items()
            if name in manifest["counts"]
        },
        headline=headline(metrics),
        verdicts=verdicts(metrics),
        main_tables=table.main_tables(metrics, (scored_split(metrics),)),
        list_tables=table.list_tables(metrics),
        further_tables=table.main_tables(metrics, ("valid",)) * bool(metrics["test"])
        + table.further_tables(metrics),
        remarks=table.remarks(metrics),
        searches=search_sections(entries[SEARCH]) if SEARCH in entries else {},
        topics=metrics["topics"],
        removal=removal,
        removal_plot=_removal_plot(removal) if removal else None,
        curves=_curves(entries[CURVES]),
        figure=table.figure,
        definitions=DEFINITIONS,
        sources=SOURCES,
        width=charts.WIDTH,
        height=charts.HEIGHT,
        **of_model,
    )
    return page.encode()


def _removal_plot(removal: dict[str, dict[str, float]]) -> charts.Plot | None:
    if max(removal["top"].values(), default=0) < _NEGLIGIBLE_CHANGE:
        return None
    series = {
        name: [(float(count), change) for count, change in removal[name].items()]
        for name in ("top", "random")
    }
    return charts.plot("topics removed", "change", series)


def _curves(curves: dict[str, list[dict[str, float]]]) -> list[tuple[str, str, charts.Plot]]:
    """Return the stage, the metric and the plot of each curve that has something to show."""
    plots = []
    for stage, points in curves.items():
        for metric, label in _PLOTTED_METRICS.items():
            series = {metric: [(point["step"], point[metric]) for point in points if metric in point]}
            if plot := charts.plot("step", label, series):
                plots.append((stage, metric, plot))
    return plots
