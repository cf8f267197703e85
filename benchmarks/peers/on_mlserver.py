"""MLServer in one process, with the same bytes as base64, which is its quickest body over HTTP."""

import sys
from base64 import b64decode, b64encode

import uvloop
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput

from benchmarks.peers import BATCH_WAIT_S, answer


class Model(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        replies = answer(self.name, [b64decode(body) for body in payload.inputs[0].data])
        data = [b64encode(reply).decode() for reply in replies]
        output = ResponseOutput(name="reply", shape=[len(data), 1], datatype="BYTES", data=data)
        return InferenceResponse(model_name=self.name, outputs=[output])


if __name__ == "__main__":
    port, batch = map(int, sys.argv[2:])
    settings = Settings(
        host="127.0.0.1",
        http_port=port,
        grpc_port=0,
        metrics_endpoint=None,
        parallel_workers=0,
        debug=False,
    )
    batching = {"max_batch_size": batch, "max_batch_time": BATCH_WAIT_S} if batch > 1 else {}
    model = ModelSettings(name=sys.argv[1], implementation=Model, **batching)
    uvloop.run(MLServer(settings).start([model]))
