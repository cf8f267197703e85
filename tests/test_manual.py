"""The manual's commands run as they are written, page by page, and print what it shows."""

import re

import numpy as np
import pytest
from scipy.io import savemat

import csilink
from docs import reference
from tests import channels
from tests.manual import (
    ALWAYS,
    BY_RUN,
    PAGES,
    ROOT,
    WITH_TOOLS,
    Example,
    blocks,
    examples,
    fault,
    not_printed,
    row,
)
from tests.reading.files import LAYOUTS, save_oai, save_v73, whole

EVALUATED = """1,000 channels, panel 8x4, 13 subbands, rank 1

model           bits  max    SGCS     p5         gain  over  needs
universal       45.0   45  0.9646  0.829  +5.4% +-0.8    c1    158
universal       73.0   73  0.9812  0.901  +5.3% +-0.8    c2   >192
etype2-c1-8x4   63.6   64  0.9152  0.691
"""
TABLE = "| Scene | `universal` | `universal` needs | `etype2-c1` |\n|---|---|---|---|\n"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def for_tools(page):
    return [one for one in examples(page) if one.language in WITH_TOOLS and one.shown]


def assert_as_shown(some, folder):
    faults = list(filter(None, (fault(example, folder) for example in some)))
    assert not faults, "\n\n".join(faults)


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
    for frame, channel in enumerate(whole(channels.city("4x1", 51)[:8])):
        save_oai(tmp_path / "recording" / "csi_rs_channels", channel, frame, 0, 1 + frame)
    dump = np.ascontiguousarray(whole(some).transpose(0, 2, 3, 1)).view(np.float32).astype("<i2")
    np.save(tmp_path / "dump", dump)
    dump.tofile(tmp_path / "dump.bin")
    return tmp_path


@each([page for page in PAGES if blocks(page, *ALWAYS)])
def test_the_commands_print_what_the_page_shows(page, saved_by_tools, link):
    def on_these_ports(example):
        code = example.code.replace("http://127.0.0.1:8001", link[0].url)
        return example._replace(code=code.replace("http://127.0.0.1:8002", link[1].url))

    quick = [example for example in examples(page) if example.language in ALWAYS]
    assert_as_shown(map(on_these_ports, quick), saved_by_tools)


@pytest.mark.tools
@each(list(filter(for_tools, PAGES)))
def test_the_commands_that_need_sionna_do_too(page, tmp_path):
    assert_as_shown(for_tools(page), tmp_path)


@pytest.mark.tools
def test_the_sionna_recipe_runs(tmp_path):
    found = examples(ROOT / "docs" / "channels.md")
    assert_as_shown([example for example in found if "sionna.npy" in example.code], tmp_path)


@each(PAGES)
def test_no_block_is_passed_over(page):
    found, text = blocks(page), page.read_text()
    assert len(found) == text.count("```") / 2 + text.count(BY_RUN)
    others = "text", "matlab", "toml", "c"
    assert {language for language, _ in found} <= {*ALWAYS, *WITH_TOOLS, *others}


def test_the_readmes_figures_are_those_of_the_manuals_tables():
    single = row("results.md", "Urban macro", "universal", "86.0")
    moving = row("results.md", "Streams", "30 km/h")
    ideal, random = (row("results.md", "Calibration", ports)[3] for ports in ("ideal", "180°"))
    step = row("speed.md", "A UE's whole step", "`8x2-dualpol`, 52, 4, 4")
    loads = "full buffers", "files, 20% load"
    full, light = (row("throughput.md", "What the feedback buys", "FDD", load) for load in loads)
    figures = [
        *(*single[1:3], single[-1]),
        *(30, 64, 5, *(moving[column].split(", ")[1] for column in (1, 4, 6))),
        *(64, ideal[:5], random[:5], row("results.md", "Calibration", "", "10 links")[3]),
        *(10, round(float(step[1]) * float(step[2].removesuffix(" T")))),
        *(21, 64, 5, *full[3].split("% ± "), *light[3].split("% ± "), 20),
    ]
    headlines = (ROOT / "README.md").read_text().partition("\n- ")[2].partition("\n\n")[0]
    shown = re.findall(r"\b\d+(?:\.\d+)?", headlines)
    assert list(map(float, shown)) == [float(str(one).removesuffix("×")) for one in figures]


def test_the_generated_pages_are_those_of_the_source():
    named = [name for names in reference.TOPICS.values() for name in names] + reference.errors()
    assert sorted(named) == sorted(csilink.__all__)
    for file, text in reference.pages().items():
        assert file.read_text() == text, "Run: python docs/reference.py"


def test_the_readme_lists_every_page():
    menu = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in menu] == []


@each(PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("shown", "true"),
    [
        ("model SGCS needs\nuniversal 45 0.965 158\netype2-c1-8x4 0.915", True),
        ("universal 45 0.968", False),
        ("universal 45 0.96 0.8", True),
        ("universal 45 0.98", False),
        ("universal 45 0.965 0.9", False),
        ("universal 73 0.965", False),
        ("universal 73 0.981 192", False),
        ("universal 73\nuniversal 45", False),
        (TABLE + "| city | 0.965, 0.981 | 158, >192 | 0.915 |", True),
        (TABLE + "| city | 0.981, 0.965 | 158 | 0.915 |", False),
        (TABLE + "| city | 0.965 | 150 | 0.915 |", False),
        (TABLE + "| city | 0.965 | 158 | 0.915, 0.915 |", False),
        (TABLE + "| city | 0.965 | 158 | 0.915 |\n" * 2, False),
    ],
)
def test_a_wrong_figure_is_noticed(shown, true):
    assert (not_printed(shown, EVALUATED) is None) == true


@pytest.mark.parametrize(
    ("code", "shown", "cause"),
    [
        ("echo 0.5", "", "does not show"),
        ("false", "", "status 1"),
        ("true", "csilink: ", "status 0"),
    ],
)
def test_an_unshown_figure_or_a_wrong_status_is_noticed(code, shown, cause, tmp_path):
    assert cause in fault(Example("sh", code, shown), tmp_path)


@pytest.mark.parametrize("languages", [("matlab", "text"), ("sh", "text", "text")])
def test_an_output_that_nothing_prints_is_noticed(languages, tmp_path):
    (page := tmp_path / "page.md").write_text("".join(f"```{one}\n1\n```\n" for one in languages))
    with pytest.raises(AssertionError, match="prints"):
        examples(page)
