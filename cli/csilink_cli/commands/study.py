"""`csilink study`."""

from pathlib import Path

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.eigen import eigenvectors
from csilink.channel.observation import fit
from csilink.errors import FileError
from csilink.formats.pictures import save_picture
from csilink.panel import Panel
from csilink.registry import load_model
from csilink_cli.arguments import Study
from csilink_cli.common import open_channels
from csilink_train.data import sets
from csilink_train.data.paths import Paths, centres
from csilink_train.study import figures
from csilink_train.study.plan import QUICK, Plan
from csilink_train.study.run import RESULTS, run_study
from csilink_train.study.stages import draw_stages

_PANEL, _SUBBANDS, _SHOWN_SITES = Panel(8, 4), 13, 4


def run(args: Study) -> None:
    folder: Path = args.output
    own = {RESULTS, "study.npz", "florence.npz"}
    if (
        folder.is_dir()
        and any(folder.iterdir())
        and not any((folder / name).exists() for name in own)
    ):
        raise FileError(f"{folder} is neither empty nor a study to resume. Choose another folder.")
    test = None
    if args.test:
        # The paper's network has one geometry. A file that does not fit it is refused up front.
        test = open_channels(args.test, args, [load_model("paper")])
        fit(test, _PANEL, _SUBBANDS)
    folder.mkdir(parents=True, exist_ok=True)
    if test is None:
        unseen = sets.stored("sample") if args.quick else Paths.load(_traced("florence", folder))
        test = Channels.of(unseen.channels(_PANEL, centres(_SUBBANDS)))
    source = str(args.data or ("cities" if args.quick else _traced("study", folder)))
    links = sets.stored("cities") if source == "cities" else sets.load_lists(Path(source))
    if not isinstance(links, Paths):
        raise FileError(f"{source} is not a path list from `csilink data`.")
    results = run_study(QUICK if args.quick else Plan(), source, test, folder)

    sites, first = np.unique(links.site, return_index=True)
    shown = np.linspace(0, len(sites) - 1, _SHOWN_SITES).astype(int)
    vectors = eigenvectors(links[first[shown]].channels(_PANEL, centres(_SUBBANDS)))[:, 0]
    save_picture(
        draw_stages(vectors, [f"Site {site}" for site in sites[shown]]), folder / "fig2.png"
    )
    save_picture(figures.by_bits(results), folder / "fig3.png")
    save_picture(figures.by_sites(results), folder / "fig4.png")
    print(f"\n{figures.headline(results)}\n\nThe figures and {RESULTS} are in {folder}.")


def _traced(scene: str, folder: Path) -> Path:
    file = folder / f"{scene}.npz"
    if not file.exists():
        sets.make(scene).save(file)
    return file
