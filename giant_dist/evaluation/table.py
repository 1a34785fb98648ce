"""A model's stored metrics, as lines to read."""

from giant_dist.formats.model import METRICS, MODEL
from giant_dist.formats.storage import Location

_COLUMNS = {"rmse": "RMSE", "mae": "MAE", "recall_at_20": "recall@20", "ndcg_at_20": "NDCG@20"}
_BASELINES = {"biases": "tuned biases", "popularity": "popularity"}


def metrics_table(model: Location, splits: tuple[str, ...]) -> str:
    """Each of `splits` that has rows, beside its baselines; if none has, the validation split."""
    name = MODEL.open(model)["model"]
    metrics = (model / METRICS).read_json()
    lines = []
    for split in [split for split in splits if metrics[split]] or [
        split for split in ("valid",) if metrics[split]
    ]:
        columns = [column for column in _COLUMNS if column in metrics[split]]
        rows = {name: metrics[split]}
        rows |= {
            label: metrics["baselines"][key][split]
            for key, label in _BASELINES.items()
            if key in metrics["baselines"]
        }
        lines.append(f"{split:<16}" + "".join(f"{_COLUMNS[column]:>11}" for column in columns))
        for label, scores in rows.items():
            cells = (f"{scores[column]:>11.4f}" if column in scores else " " * 11 for column in columns)
            lines.append(f"  {label:<14}{''.join(cells)}".rstrip())
    if "agreement" in (clusters := metrics.get("clusters", {})):
        lines.append(
            f"Text clusters agree with graph clusters for {clusters['agreement']:.1%} of nodes "
            f"({clusters['chance']:.1%} with permuted labels)"
        )
    return "\n".join(lines) or "The data set has no held-out rows to score"
