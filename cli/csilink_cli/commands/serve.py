"""`csilink serve`."""

from csilink_cli.arguments import Serve
from csilink_web.server import serve
from csilink_web.settings import BS_PORT, UE_PORT


def run(args: Serve) -> None:
    port = {"ue": UE_PORT, "bs": BS_PORT}[args.end] if args.port is None else args.port
    factory = f"csilink_{args.end}.app:create_app"
    address, models = (args.host, port), list(args.model)
    array = args.panel, list(map(str, args.calibration))
    serve(
        factory, *address, args.workers, models, args.bs_url, args.allow_open, *array, args.socket
    )
