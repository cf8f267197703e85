"""A caller of the Unix socket, written from docs/socket.md and not from the services' code."""

import socket
import struct
from contextlib import suppress

import numpy as np


def socket_of(running):
    arguments = running.process.args
    return arguments[arguments.index("--socket") + 1]


OPEN, ENCODE, DECODE, LOST, DROP = range(1, 6)
HEAD, CALL, REPORT = struct.Struct("=4sHHII"), struct.Struct("=QII"), struct.Struct("=3Q2I4H")


def frame(kind, body, version=1):
    return HEAD.pack(b"CSIL", version, kind, 77, len(body)) + body


def opening(options, shape, stream=False):
    return frame(OPEN, struct.pack("=4I", stream, *shape) + options.encode())


def encoding(channel, ue=0, options=b""):
    return frame(ENCODE, CALL.pack(ue, 1, 0) + channel.astype(np.complex64).tobytes() + options)


def decoding(report, ue=0, options=b""):
    return frame(DECODE, CALL.pack(ue, 0, 0) + report + options)


class Caller(socket.socket):
    def __init__(self, running):
        super().__init__(socket.AF_UNIX)
        self.settimeout(120)
        self.connect(socket_of(running))

    def ask(self, request):
        self.sendall(request)
        return self.reply()

    def reply(self):
        """The status and the body; or None, once the service has closed the connection."""
        with suppress(ConnectionError), self.makefile("rb") as stream:
            if head := stream.read(HEAD.size):
                magic, version, status, _, size = HEAD.unpack(head)
                assert (magic, version) == (b"CSIL", 1)
                return status, stream.read(size)
        return None
