import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def cli():
    """Run the installed command in a new process, and check how it ends."""

    def run(*arguments, fails=False, **options):
        command = [Path(sys.executable).with_name("giant-dist"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == int(fails), done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
