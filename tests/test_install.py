"""The quick half of the install check. `scripts/install_check.py` installs and runs for real."""

import ast
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PACKAGES = ("giant_dist", "ray_jobs", "spark_jobs")
SOURCES = [
    file
    for package in PACKAGES
    for file in (ROOT / package).rglob("[!.]*")
    if file.is_file() and "__pycache__" not in file.parts
]
MODULE_OF = {
    "cuml-cu13": "cuml",
    "pyyaml": "yaml",
    "python-calamine": "python_calamine",
    "python-dateutil": "dateutil",
    "scikit-learn": "sklearn",
}


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(tmp_path):
    # A copy, since a build leaves folders behind, and takes stale files from them the next time.
    for folder in (*PACKAGES, "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    with ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {file.relative_to(ROOT).as_posix() for file in SOURCES}


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    names = (Requirement(line).name.lower() for line in project["dependencies"] + extras["gpu"])
    imported = set()
    for file in SOURCES:
        for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    outside = {name.partition(".")[0] for name in imported} - {*PACKAGES, *sys.stdlib_module_names}
    outside.remove("dgl")  # It has no wheel to depend on.
    assert outside <= {MODULE_OF.get(name, name) for name in names}
