"""The report's charts, each as a `data:` URL of an SVG image. Text in an image can run nothing."""

import base64
import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

LABELLED_TOPICS = 32
_CURVES = ("train_loss", "valid_recall_at_20", "valid_rmse", "cluster_agreement")


def _url(figure: Figure) -> str:
    image = io.BytesIO()
    # The browser draws the words, in any script that it has a font for.
    with (
        matplotlib.rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def training_curves(curves: dict[str, list[dict[str, float]]]) -> str | None:
    shown = [
        (stage, name) for stage, points in curves.items() for name in _CURVES if points and name in points[0]
    ]
    if not shown:
        return None
    rows = -(-len(shown) // 4)
    figure = Figure(figsize=(11, 2.3 * rows), layout="constrained")
    for place, (stage, name) in enumerate(shown, 1):
        axes = figure.add_subplot(rows, 4, place)
        axes.plot(
            *zip(*((point["step"], point.get(name)) for point in curves[stage]), strict=True), marker="."
        )
        axes.set_title(f"{stage}: {name}", fontsize=9)
        axes.ticklabel_format(useOffset=False)
        axes.tick_params(labelsize=8)
    figure.supxlabel("step", fontsize=9)
    return _url(figure)


def removal_curves(curves: dict[str, dict[str, float]]) -> str:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    for name, label in (("top", "the largest"), ("random", "at random")):
        axes.plot([*map(int, curves[name])], [*curves[name].values()], marker="o", label=label)
    axes.set(xlabel="dimensions removed", ylabel="mean squared change", ylim=(0, None))
    axes.legend(frameon=False)
    return _url(figure)


def cluster_map(centroids: np.ndarray, topics: list[dict[str, Any]]) -> str:
    """The centroids' two main axes, with the discs pushed apart until their labels have room."""
    topics = sorted(topics, key=lambda row: -row["users"] - row["items"])
    sizes = np.array([row["users"] + row["items"] for row in topics])
    points = centroids[[row["topic"] for row in topics]]
    centred, jitter = points - points.mean(0), np.random.default_rng(0).normal(0, 1e-3, (len(topics), 2))
    places = centred @ np.linalg.svd(centred)[2][:2].T + jitter
    places /= abs(places).max(0)
    for _ in range(100):
        apart = places[:, None] - places
        distance = np.linalg.norm(apart, axis=2, keepdims=True) + 1e-9
        places += (apart / distance * (1.8 / len(topics) ** 0.5 - distance).clip(min=0)).sum(1) / 4
    figure = Figure(figsize=(11, 6), layout="constrained")
    axes = figure.subplots()
    axes.scatter(
        places[:, 0],
        places[:, 1],
        s=40_000 * sizes / max(sizes.sum(), 4 * sizes[0]),
        c=np.arange(len(topics)) % 20,
        cmap="tab20",
        alpha=0.45,
        clip_on=False,
    )
    for row, place in zip(topics[:LABELLED_TOPICS], places, strict=False):
        label = f"{row['topic']}\n{', '.join(row['words'][:3])}"
        axes.text(place[0], place[1], label, ha="center", va="center", fontsize=9, parse_math=False)
    axes.margins(0.12)
    axes.set_axis_off()
    return _url(figure)
