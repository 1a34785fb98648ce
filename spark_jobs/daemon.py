"""PySpark's worker daemon, run from the installed package.

Spark puts a zip of PySpark's sources first on a worker's path. Python keeps no bytecode for a zip, so
every worker would spend about a second compiling it. Arrow would spend half as much again on importing
pandas, which no task uses.
"""

import runpy
import sys


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    sys.meta_path.insert(0, _WithoutPandas())
    runpy.run_module("pyspark.daemon", run_name="__main__")
