"""A service's settings. Each is read from the environment as CSILINK_ and its name."""

from typing import Annotated

from pydantic import Field, HttpUrl, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from csilink.calibration.array import Calibration, by_id
from csilink.errors import OptionError
from csilink.options import MAX_EFFORT
from csilink.panel import Panel

UE_PORT, BS_PORT = 8001, 8002


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CSILINK_", env_ignore_empty=True, hide_input_in_errors=True
    )

    models: list[str] = []
    panel: str | None = None
    calibrations: list[str] = []
    token: SecretStr | None = None
    allow_open: bool = False
    socket: str | None = None
    socket_mode: Annotated[str, Field(pattern="^0?[0-7]{3}$")] = "600"
    bs_url: HttpUrl | None = None
    bs_timeout_s: PositiveFloat = 10.0
    body_timeout_s: PositiveFloat = 60.0
    shutdown_timeout_s: PositiveInt = 5
    stop_with_stdin: bool = False
    max_body_bytes: PositiveInt = 128 << 20
    max_reports: PositiveInt = 4096
    max_work_s: PositiveFloat = 60.0
    max_json_depth: PositiveInt = 8
    max_json_values: PositiveInt = 8_000_000
    max_effort: Annotated[int, Field(ge=0, le=MAX_EFFORT)] = MAX_EFFORT
    max_requests_in_flight: PositiveInt = 256
    max_reports_in_flight: PositiveInt = 16384
    max_bytes_in_flight: PositiveInt = 256 << 20
    max_work_in_flight_s: PositiveFloat = 120.0
    max_streams: PositiveInt = 256
    max_stream_bytes: PositiveInt = 1 << 30
    stream_idle_s: PositiveFloat = 60.0

    @field_validator("panel")
    @classmethod
    def _names_a_panel(cls, panel: str | None) -> str | None:
        return panel and str(Panel.of(panel))

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not all("!" <= character <= "~" for character in token.get_secret_value()):
            raise ValueError("a token is printable ASCII without spaces")
        return token


def held_calibrations(settings: ServiceSettings, at_ue: bool) -> list[Calibration]:
    """A UE writes every report with its own, so it has one at most, and of its own panel."""
    held = list(by_id(settings.calibrations).values())
    if at_ue and held[1:]:
        raise OptionError("A UE has one calibration, that of its BS. Only a BS holds several.")
    if at_ue and held and settings.panel not in (None, held[0].panel):
        raise OptionError(f"The calibration is for {held[0].panel}, and not {settings.panel}.")
    return held
