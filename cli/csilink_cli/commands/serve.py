"""`csilink serve`."""

from argparse import Namespace

from csilink_web.server import serve
from csilink_web.settings import BS_PORT, UE_PORT


def run(args: Namespace) -> None:
    port = {"ue": UE_PORT, "bs": BS_PORT}[args.end] if args.port is None else args.port
    factory = f"csilink_{args.end}.app:create_app"
    serve(factory, args.host, port, args.workers, args.model, args.bs_url, args.allow_open)
