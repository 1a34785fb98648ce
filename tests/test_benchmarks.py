import importlib
import pkgutil

import pytest

import benchmarks

IN_OTHER_ENVIRONMENTS = {"cornac_narre", "petastorm_check"}
NAMES = sorted({module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - IN_OTHER_ENVIRONMENTS)


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_finds_all_that_it_imports(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__
