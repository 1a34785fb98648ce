import importlib
import pkgutil
import re

import pytest

import benchmarks

IN_OTHER_ENVIRONMENTS = {"cornac_narre", "petastorm_check", "rectools_sasrec"}
NAMES = sorted({module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - IN_OTHER_ENVIRONMENTS)


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_finds_all_that_it_imports(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_a_gpu_part_that_lacks_a_package_or_time_is_named_and_the_results_are_kept(tmp_path):
    gpu = importlib.import_module("benchmarks.gpu")
    parts = [
        gpu.Part("first", 1, ("-c", "print('begun', flush=True); import time; time.sleep(60)")),
        gpu.Part("second", 30, ("-c", "print('never')"), needs=("no_such_package",)),
        gpu.Part("third", 30, ("-c", "print('done')")),
    ]
    assert not gpu.run_parts(parts, tmp_path / "results.txt", seconds=60)
    results = (tmp_path / "results.txt").read_text()
    assert re.search(
        r"(?s)begun.*first: cut off.*second: skipped.*no_such_package.*done.*third: passed", results
    )
    assert "never" not in results


@pytest.mark.slow
@pytest.mark.parametrize("part", ["pipeline", "nccl", "history", "cvae", "top-k", "giant", "lightgcn"])
def test_the_gpu_comparisons_run_on_any_device(part, tmp_path, capsys):
    importlib.import_module("benchmarks.gpu_parts").main(part, tmp_path, reviews=5000, edges=20_000)
    assert re.search(r"\d", capsys.readouterr().out)
