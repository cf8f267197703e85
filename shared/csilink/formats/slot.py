"""Where reports stand in a stream. A real BS knows all this from its configuration and the slot."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from csilink.channel.eigen.layers import MAX_RANK

LONGEST_ID = 64
MAX_STEP = 1 << 53


class Slot(BaseModel):
    """`codec_id` is the pairing ID of the codec's single reports, and `layers` the largest rank
    that the stream has allowed so far. Every UE restarts at step 0 and each multiple of `refresh`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Annotated[str, Field(max_length=LONGEST_ID)]
    step: Annotated[int, Field(ge=0, le=MAX_STEP)]
    codec_id: Annotated[str, Field(max_length=LONGEST_ID)]
    layers: Annotated[int, Field(ge=1, le=MAX_RANK)]
    refresh: Annotated[int, Field(ge=1, le=MAX_STEP)] | None = None

    @property
    def restarts(self) -> bool:
        return not (self.step % self.refresh if self.refresh else self.step)
