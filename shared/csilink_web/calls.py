"""What a service is handed, a request or a stream's message, and its end of a stream."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from csilink import Receiver, Sender
from csilink.codecs.base import Codec
from csilink.errors import OptionError, quote
from csilink.formats.per_report import ue_ids
from csilink_web.bodies import Reply
from csilink_web.cost import WarmCodec
from csilink_web.quotas import Claim


class Call(NamedTuple):
    """A request: its options as a URL's query, and its whole body, which is JSON or `.npy`."""

    claim: Claim
    query: bytes
    body: bytes
    is_npy: bool
    wants_npy: bool


class StreamMessage(NamedTuple):
    """Its JSON, and its `.npy` array or nothing."""

    claim: Claim
    fields: dict[str, Any]
    array: bytes
    is_text: bool

    def allow(self, *names: str) -> None:
        if unknown := self.fields.keys() - set(names):
            known = " and ".join(map(repr, names))
            raise OptionError(f"A message with {known} cannot have {quote(min(unknown))}.")

    def listed(self, name: str, *others: str) -> Any:
        """The field that names this message. Its UEs, and those of any others, count as reports."""
        self.allow(name, *others)
        self.claim.reports(max(len(v) if isinstance(v, list) else 1 for v in self.fields.values()))
        return self.fields[name]


class StreamEnd:
    """A sender or a receiver, once a step has bound it. A refusal must leave it as it was.

    `kinds` answers each kind of message: "channels", "reports", or one that a field names, like
    "restart". A reply of None is the empty object. `expects` says what any other should have been.
    """

    kinds: Mapping[str, Callable[[StreamMessage], Awaitable[Reply | None]]]
    expects: str
    bound: tuple[Sender | Receiver, WarmCodec] | None = None

    def held(self) -> tuple[int, Codec | None]:
        """The bytes of its state, and the codec that it has bound."""
        return (self.bound[0].nbytes, self.bound[1].codec) if self.bound else (0, None)

    async def drop(self, message: StreamMessage) -> None:
        ues = ue_ids(message.listed("drop"))
        if self.bound:
            self.bound[0].drop(ues)

    async def restart(self, message: StreamMessage) -> None:
        mask = message.listed("restart")
        if self.bound:
            self.bound[0].restart(mask)
