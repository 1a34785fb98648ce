"""The model folder, which is enough by itself to recommend and explain."""

from giant_dist.formats.folder import Kind

ARRAYS = "arrays"
WEIGHTS = "weights"
CONFIG = "config.yaml"
METRICS = "metrics.json"
CURVES = "curves.json"
SEARCH = "search.json"
REPORT = "report.html"

MODEL = Kind(
    noun="model",
    format="giant-dist-model",
    version=2,
    entries=(ARRAYS, WEIGHTS, CONFIG, METRICS, CURVES, SEARCH, REPORT),
)
