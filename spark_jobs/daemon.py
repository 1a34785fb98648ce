"""PySpark's worker daemon, run from the installed package.

Spark puts a zip of PySpark's sources first on a worker's path. Python keeps no bytecode for a zip, so
every worker would spend about a second compiling it.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    runpy.run_module("pyspark.daemon", run_name="__main__")
