"""Host a service's app on Ray Serve. `ray-serve.yaml` names this builder."""

from pkgutil import resolve_name

from ray import serve


def build(args: dict[str, str]) -> serve.Application:
    """`args["factory"]` names a function that makes the app, which each replica calls."""
    replica = serve.ingress(resolve_name(args["factory"]))(type("Replica", (), {}))
    return serve.deployment(replica, name="service").bind()
