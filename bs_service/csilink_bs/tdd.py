"""Reports that come with the BS's own estimates of their channels."""

from typing import Any, NamedTuple, Self

from pydantic import Field
from pydantic_core import to_json

from csilink import Reports
from csilink.errors import OptionError, quote
from csilink.formats import npy
from csilink.formats.document import ReportsDocument
from csilink.link.uplink import Fusion, UplinkLike
from csilink.options import UplinkOptions
from csilink_web.bodies import complex_array
from csilink_web.cost import Cost, WarmCodec
from csilink_web.schemas import ChannelParts

# The passes that fusing takes for each layer, beside the denoiser and the rehearsal.
_FUSING = 4


class DecodeRequest(ReportsDocument):
    """Reports, as the UE's `/v1/encode` gives them. A TDD BS may add its own estimates.

    As `application/x-npy`, the body is this JSON on one line, and then the uplink as `.npy`.
    """

    uplink: ChannelParts | None = None
    options: dict[str, Any] = Field({}, description=", ".join(UplinkOptions.__annotations__))


class Sounded(NamedTuple):
    """The arguments of a decoder's `read`."""

    reports: Reports
    uplink: UplinkLike = None
    options: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def of(cls, fields: dict[str, Any], array: bytes) -> Self:
        """From the JSON of a request or a message, and the `.npy` array behind it or nothing."""
        parts, options = fields.pop("uplink", None), fields.pop("options", {})
        if not isinstance(options, dict):
            example = '{"uplink_snr_db": -5}'
            raise OptionError(f'"options" is an object like {example}, not {quote(options)}.')
        if array and parts is not None:
            raise OptionError('Give the uplink once: as "uplink", or as the array.')
        uplink = npy.loads(array) if array else None if parts is None else complex_array(parts)
        return cls(Reports.from_json(to_json(fields)), uplink, options)


def with_fusion(each: Cost, warm: WarmCodec, fusion: Fusion, bits: int, rank: int) -> Cost:
    """A report's cost, with that of its uplink if it has one."""
    if fusion.uplink is None:
        return each
    rehearsal = warm.encoding(fusion.uplink.channels.shape[1:], bits, rank, tracked=True)
    joining = warm.decoding(0, rank)
    return Cost(
        each.seconds + rehearsal.seconds + 2 * _FUSING * joining.seconds,
        each.working_bytes + rehearsal.working_bytes + _FUSING * joining.working_bytes,
        each.codec,
    )
