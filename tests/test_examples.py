import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "docs" / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_outside_the_checkout_and_draws(example, tmp_path):
    subprocess.run([sys.executable, example], cwd=tmp_path, check=True)
    assert (tmp_path / f"{example.stem}.png").stat().st_size > 10_000
