"""`csilink study`."""

import shutil
from pathlib import Path

from csilink.channel.channels import Channels
from csilink.channel.observation import fit
from csilink.errors import FileError
from csilink.formats.pictures import save_picture
from csilink.registry import load_model
from csilink_cli.arguments import Study
from csilink_cli.common import open_channels
from csilink_data import sets
from csilink_data.paths import Paths, centres
from csilink_study import figures
from csilink_study.plan import PANEL, QUICK, SUBBANDS, Plan
from csilink_study.results import FORMAT, Results
from csilink_study.run import RESULTS, run_study

_OWN = {RESULTS, "study.npz", "study-sites", "florence.npz", "florence-sites"}


def run(args: Study) -> None:
    folder: Path = args.output
    names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    if names and not names & _OWN:
        raise FileError(f"{folder} is neither empty nor a study to resume. Choose another folder.")
    if RESULTS in names and (results := Results.load(folder / RESULTS)).format < FORMAT:
        print(f"{folder} holds the runs of an earlier plan. For today's, choose another folder.")
    else:
        results = _study(args)
    for name, figure in figures.draw(results).items():
        save_picture(figure, folder / f"{name}.png")
    print(f"\n{figures.headline(results)}\n\nThe figures and {RESULTS} are in {folder}.")


def _study(args: Study) -> Results:
    test, folder = None, args.output
    if args.test:
        # The paper's network has one geometry. A file that does not fit it is refused up front.
        test = open_channels(args.test, args, [load_model("paper")])
        fit(test, PANEL, SUBBANDS)
    if args.data and not isinstance(sets.load_lists(args.data), Paths):
        raise FileError(f"{args.data} is not a path list from `csilink data`.")
    folder.mkdir(parents=True, exist_ok=True)
    if test is None:
        unseen = sets.stored("sample") if args.quick else Paths.load(_traced("florence", folder))
        test = Channels.of(unseen.channels(PANEL, centres(SUBBANDS)))
    source = args.data or (sets.stored_file("cities") if args.quick else _traced("study", folder))
    results = run_study(QUICK if args.quick else Plan(), source, test, folder)
    save_picture(figures.stages(Paths.load(source)), folder / "fig2.png")
    return results


def _traced(scene: str, folder: Path) -> Path:
    """Sites are kept as they are traced, until all of them are in one file."""
    file, sites = folder / f"{scene}.npz", folder / f"{scene}-sites"
    if not file.exists():
        from csilink_data.raytrace import trace

        sites.mkdir(exist_ok=True)
        trace(*sets.TRACED[scene], sites).save(file)
        shutil.rmtree(sites)
    return file
