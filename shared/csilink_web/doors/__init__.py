"""The ways into a service. Each moves bytes, and leaves the rest to `csilink_web.session`."""
