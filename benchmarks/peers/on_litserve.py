"""LitServe, with raw bytes both ways."""

import sys
from typing import Annotated

from fastapi import Body, Response
from litserve import LitAPI, LitServer

from benchmarks.peers import BATCH_WAIT_S, answer


class Api(LitAPI):
    end: str

    def decode_request(self, request: Annotated[bytes, Body()]) -> bytes:
        return request

    def predict(self, bodies: bytes | list[bytes]) -> bytes | list[bytes]:
        return (
            answer(self.end, bodies) if isinstance(bodies, list) else answer(self.end, [bodies])[0]
        )

    def encode_response(self, output: bytes) -> Response:
        return Response(output)


if __name__ == "__main__":
    port, batch = map(int, sys.argv[2:])
    api = Api(max_batch_size=batch, batch_timeout=BATCH_WAIT_S * (batch > 1))
    api.end = sys.argv[1]
    server = LitServer(api, accelerator="cpu", fast_queue=True, timeout=False)
    server.run(host="127.0.0.1", port=port, log_level="warning", generate_client_file=False)
