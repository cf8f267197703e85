"""`csilink calibrate`."""

import shlex

from csilink import Channels, Reports, calibrate, load_stream
from csilink_cli.arguments import Calibrate
from csilink_cli.common import check_outputs, model_folders, open_channels, refuse_file_options


def run(args: Calibrate) -> None:
    inputs = [args.file, args.calibration, *model_folders([args.model])]
    check_outputs([args.output, args.plot], inputs)
    source: Channels | Reports | list[Reports]
    if args.file.suffix.lower() == ".json":
        refuse_file_options(args, "a file of reports", "subband_size")
        source = load_stream(args.file) if args.stream else Reports.load(args.file)
    else:
        source = open_channels(args.file, args, stream=args.stream)
    found = calibrate(
        source,
        args.panel,
        subbands=args.subbands,
        subband_size=args.subband_size,
        frequencies=args.frequencies,
        model=args.model,
        calibration=args.calibration,
        plot=args.plot,
    )
    found.save(args.output)
    print(found)
    if found.trial and found.trial.gains:
        option = shlex.join(["--calibration", str(args.output)])
        print(f"To use it, add {option} to encode, decode, evaluate or serve.")
