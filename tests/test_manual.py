"""The manual's `sh` and `python` blocks run as they are written, page by page.

A `text` block shows how some lines begin that the block before it prints.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from tests import channels
from tests.reading.files import LAYOUTS, save_v73

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def run(language, code, folder):
    command = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    done = subprocess.run(
        [*command, code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout


def words(line):
    return [float(word) if re.fullmatch(r"\d+\.\d+", word) else word for word in line.split()]


def roughly(word):
    return pytest.approx(word, rel=0.003) if isinstance(word, float) else word


@pytest.fixture
def saved_by_tools(city, tmp_path):
    """The files that the recipes' own tools would have saved."""
    some = city[:48]
    for layout in ("sionna", "deepmimo"):
        np.save(tmp_path / layout, LAYOUTS[layout](some))
    save_v73(tmp_path / "matlab.mat", H=LAYOUTS["matlab"](some))
    savemat(tmp_path / "quadriga.mat", {"H": LAYOUTS["quadriga"](some)})
    np.save(tmp_path / "vectors", np.linalg.svd(some)[2][:, :, 0].conj())
    parts = np.stack([some.real, some.imag], axis=1).transpose(0, 1, 4, 3, 2)
    np.savez(tmp_path / "other", downlink=parts, uplink=parts)
    vectors = np.linalg.svd(some[:, :12])[2][:, :, 0].conj().copy()
    np.save(tmp_path / "flat", vectors.view(np.float32).reshape(len(some), -1))
    sparse = np.fft.fft2(channels.city("32x1", 257)[:48, :, 0].mT)[..., :-33:-1]
    sparse /= 2 * abs(sparse).max(axis=(1, 2), keepdims=True)
    halves = np.stack([sparse.real, sparse.imag], axis=1)
    savemat(tmp_path / "csinet.mat", {"HT": halves.reshape(48, -1) + 0.5})
    return tmp_path


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh", "python")], ids=lambda p: p.name
)
def test_the_commands_and_snippets_run(page, saved_by_tools, link):
    printed = []
    for language, code in blocks(page, "sh", "python", "text"):
        if language == "text":
            for shown in map(words, code.splitlines() if printed else ()):
                assert list(map(roughly, shown)) in [line[: len(shown)] for line in printed]
            continue
        local = code.replace("http://127.0.0.1:8001", link[0].url)
        output = run(language, local.replace("http://127.0.0.1:8002", link[1].url), saved_by_tools)
        printed = list(map(words, output.splitlines()))


@pytest.mark.tools
def test_the_sionna_recipe_runs(tmp_path):
    for language, code in blocks(ROOT / "docs" / "channels.md", "py", "sh")[:2]:
        run(language, code, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
