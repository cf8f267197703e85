"""`csilink study`."""

import shutil
from pathlib import Path

from csilink.channel.channels import Channels
from csilink.channel.observation import fit
from csilink.errors import FileError, counted
from csilink.formats.pictures import save_picture
from csilink.registry import load_codec, load_model
from csilink_cli.arguments import Study
from csilink_cli.common import open_channels, refuse_file_options
from csilink_data import sets
from csilink_data.band import Band
from csilink_data.link_set import LinkSet
from csilink_data.paths import Paths
from csilink_study import figures
from csilink_study.plan import PANEL, QUICK, SUBBANDS, StudyPlan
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
    test, folder, band = None, args.output, _band(args.data)
    if args.test:
        # The paper's network has one geometry. A file that does not fit it is refused up front.
        test = open_channels(args.test, args, [load_model("paper")])
        fit(test, PANEL, SUBBANDS)
    else:
        refuse_file_options(args, "the study's own test set")
        load_codec("paper", args.panel, args.subbands)
    folder.mkdir(parents=True, exist_ok=True)
    if test is None:
        unseen = sets.stored("sample") if args.quick else Paths.load(_traced("florence", folder))
        test = Channels.of(unseen.channels(PANEL, band.frequencies))
    source = args.data or (sets.stored_file("cities") if args.quick else _traced("study", folder))
    results = run_study(QUICK if args.quick else StudyPlan(), source, test, folder)
    save_picture(figures.stages(Paths.load(source), band), folder / "fig2.png")
    return results


def _band(file: Path | None) -> Band:
    """The band of the lists to train on, which the study's own test set and figures then have."""
    if file is None:
        return Band(SUBBANDS)
    lists = LinkSet.load(file)
    if lists is None or not isinstance(lists.links, Paths):
        raise FileError(f"{file} is not a path list from `csilink data`.")
    if lists.band and (lists.panel, lists.band.subbands) != (PANEL, SUBBANDS):
        raise FileError(
            f"{file} is for the panel {lists.panel} and {counted(lists.band.subbands, 'subband')}, "
            f"and the study has {PANEL} and {SUBBANDS}."
        )
    return lists.band or Band(SUBBANDS)


def _traced(scene: str, folder: Path) -> Path:
    """Sites are kept as they are traced, until all of them are in one file."""
    file, sites = folder / f"{scene}.npz", folder / f"{scene}-sites"
    if not file.exists():
        from csilink_data.raytrace import trace

        sites.mkdir(exist_ok=True)
        trace(*sets.TRACED[scene], sites).save(file)
        shutil.rmtree(sites)
    return file
