"""csilink: channels to a few dozen bits at the UE, and those bits to a precoder at the BS.

`__init__.pyi` lists every public name. Each is imported when it is first used.
"""

import os

import lazy_loader

# ONNX Runtime sends usage events to its maker, unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
