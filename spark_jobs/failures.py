"""Turns what Spark raises into one line."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from giant_dist.errors import GiantError


@contextmanager
def naming_failures() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyspark")
        try:
            yield
        except (Py4JError, PySparkException) as error:
            raise GiantError(f"Spark failed: {_cause(str(error))}") from error


def _cause(trace: str) -> str:
    """Return the line that matters in a JVM's stack trace, or in the Python one inside it."""
    python = re.search(r"Traceback .*\n(?:[ \t].*\n)+(.+)", trace)
    java = re.search(r"^: (.+)", trace, re.MULTILINE)
    cause = found[1] if (found := python or java) else trace.strip().partition("\n")[0]
    cause = re.sub(r"^giant_dist\.errors\.\w+: ", "", cause)
    if cause.startswith("ModuleNotFoundError"):
        cause += ". Install giant-dist on every executor, and point PYSPARK_PYTHON at its Python"
    return cause[:600]
