"""Runs the Python examples of the README and the manual. Those of a page continue each other."""

import re
import sys

import numpy as np
import pytest
from toolchain import ROOT, run

import nearfield as nf
from scripts.run_tutorial import follow

# The names that examples use without making them.
PRELUDE = """
import numpy as np
import nearfield as nf
rng = np.random.default_rng(0)
points, queries, features = (rng.random((1000, width), np.float32) for width in (3, 3, 8))
filters = rng.random((4, 4, 4, 8, 16), np.float32)
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def can_run(example):
    needs = {"cuda:0": "torch.cuda." in example, "sycl:0": 'device="sycl:0"' in example}
    return all(device in nf.devices() for device, needed in needs.items() if needed)


TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
OTHERS = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - set(TUTORIALS))]
PAGES = [page for page in OTHERS if examples(page)]


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_runs_as_written(page, tmp_path):
    assert follow(page, tmp_path).read_bytes().startswith(b"\x89PNG")


def test_the_list_of_into_forms_is_that_of_the_headers():
    headers = "".join(path.read_text() for path in ROOT.glob("include/nearfield/*.h"))
    table = (ROOT / "docs/how-to/cpp.md").read_text().split("`_into` form |")[1].split("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", table)) == set(re.findall(r"NF_API \w+ (\w+)_into", headers))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, rng):
    runnable = list(filter(can_run, examples(page)))
    if not runnable:
        pytest.skip("they need a device that is missing")
    (tmp_path / "tiles").mkdir()
    for name in ("scan.laz", "tiles/a.laz", "tiles/b.laz"):
        classes = rng.integers(1, 3, 500, np.uint8)
        nf.io.write(tmp_path / name, rng.random((500, 3)).round(3), {"classification": classes})
    script = tmp_path / "example.py"
    script.write_text("\n".join(runnable if page.name == "README.md" else [PRELUDE, *runnable]))
    run(sys.executable, script, cwd=tmp_path)
