"""csilink inside a Sionna PHY link. Neither Sionna nor PyTorch is imported here."""

from typing import Any

import numpy as np

from csilink.channel.channels import Channels
from csilink.channel.ports import PortOrder
from csilink.channel.subbands import DEFAULT_SUBBANDS
from csilink.errors import ChannelError, OptionError, is_whole, quote
from csilink.link.decoder import Decoder
from csilink.link.encoder import Encoder

_AXES = "[batch, rx, rx antenna, tx, tx antenna, symbol, subcarrier]"


def precoding_matrices(
    h: Any,
    encoder: Encoder,
    *,
    stream_management: Any = None,
    symbol: int = 0,
    ports: PortOrder = "down",
    subbands: int | None = None,
    subband_size: int | None = None,
    **options: Any,
) -> Any:
    """Report each receiver's channel, and return what its transmitter decodes.

    h: a tensor or array [batch, rx, rx antenna, tx, tx antenna, symbol, subcarrier].
    stream_management: says whom each transmitter serves. One transmitter needs none.
    symbol: the OFDM symbol whose channel is reported. Its precoders hold for all symbols.
    ports: Sionna's order for one panel; "down-2x1-panels" and the like for several.
    subbands, subband_size, options: as for `Encoder.encode`. The default is 13 subbands, or the
        model's own. Reports are in the order batch, tx, rx, for options with one value each.

    Returns [batch, tx, symbol, subcarrier, tx antenna, stream], of the type and on the device of
    `h`, with each receiver's layers side by side. As in Sionna, every column has unit power.
    """
    array = h.detach().cpu().resolve_conj().numpy() if hasattr(h, "detach") else np.asarray(h)
    if array.ndim != 7 or not array.size:
        raise ChannelError(f"Sionna's channels have the axes {_AXES}, not the shape {array.shape}.")
    batch, receivers, rx, transmitters, tx, symbols, subcarriers = array.shape
    if not is_whole(symbol) or not -symbols <= symbol < symbols:
        raise OptionError(f"The channels have {symbols} symbols, and no symbol {quote(symbol)}.")
    if stream_management is None and transmitters > 1:
        raise OptionError(f"Give stream_management, to say whom {transmitters} transmitters serve.")
    served = np.arange(receivers)[None]
    if stream_management is not None:
        if stream_management.rx_tx_association.shape != (receivers, transmitters):
            raise OptionError(f"stream_management is not for {receivers} rx and {transmitters} tx.")
        served = np.asarray(stream_management.precoding_ind)

    links = array[..., symbol, :].transpose(0, 3, 1, 5, 2, 4)
    links = links[:, np.arange(transmitters)[:, None], served].reshape(-1, subcarriers, rx, tx)
    if subbands is None and subband_size is None:
        subbands = encoder.model.subbands or min(DEFAULT_SUBBANDS, subcarriers)
    plan = encoder.plan(Channels.of(links).told(ports, subbands, subband_size), **options)
    precoders = Decoder(plan.codec, calibration=encoder.calibration).decode(plan.encode())

    each = precoders.repeat(np.diff(plan.geometry.edges), axis=1).astype(array.dtype)
    each = each.reshape(batch, *served.shape, subcarriers, tx, -1).transpose(0, 1, 3, 4, 2, 5)
    matrices = each.reshape(batch, transmitters, 1, subcarriers, tx, -1).repeat(symbols, axis=2)
    return h.resolve_conj().new_tensor(matrices) if hasattr(h, "detach") else matrices
