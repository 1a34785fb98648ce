"""Joins a Spark Connect server, for which this machine needs no Java."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from giant_dist.errors import GiantError
from spark_jobs.failures import naming_failures


@contextmanager
def remote_session(address: str, memory: str | None) -> Iterator[SparkSession]:
    """Yield a session of its own on the server, which ends with the block."""
    if memory:
        raise GiantError("a Spark Connect server has its memory already: leave out --memory")
    with naming_failures():
        try:
            session = SparkSession.builder.remote(address).create()
        except ImportError:
            raise GiantError("Spark Connect needs more packages: pip install 'giant-dist[connect]'") from None
        try:
            yield session
        finally:
            session.stop()
