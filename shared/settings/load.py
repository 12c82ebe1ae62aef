"""Settings from the environment, then `.env.local`, then `.env`, then a Temporal profile."""

from pydantic import (
    ValidationError,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, InitSettingsSource

from shared.environment import load_environment
from shared.errors import UserError
from shared.settings.model import Settings
from shared.temporal.variables import HEADER_PREFIX, profile_variables
from shared.wire import problems


class _Loaded(BaseSettings, Settings, enable_decoding=False):
    @classmethod
    def settings_customise_sources(
        cls, *_: object, **__: object
    ) -> tuple[EnvSettingsSource, InitSettingsSource]:
        # The library's own reader of .env would expand `${...}` inside secrets and skip unreadable lines.
        source, given = EnvSettingsSource(cls), _variables()
        source.env_vars = {name.lower(): text for name, text in given.items()}
        headers = {
            name.removeprefix(HEADER_PREFIX).lower().replace("_", "-"): text
            for name, text in given.items()
            if name.startswith(HEADER_PREFIX)
        }
        return source, InitSettingsSource(cls, {"temporal_grpc_meta": headers} if headers else {})


def _variables() -> dict[str, str]:
    typed = load_environment(any_case=Settings.model_fields)
    given = {name.upper(): text.strip() for name, text in typed.items() if text.strip()}
    given = profile_variables(given) | given
    about_tls = [name for name in given if name.startswith(("TEMPORAL_TLS", "TEMPORAL_API_KEY"))]
    known = [name for name in about_tls if name.lower() in Settings.model_fields]
    if "TEMPORAL_ADDRESS" in given and about_tls and not known:
        raise UserError(
            f"{about_tls[0]} is not one of okayed's settings, so TLS would be off. "
            "Correct its name (.env.example lists them), or set TEMPORAL_TLS to true or false."
        )
    return given


def load_settings() -> Settings:
    try:
        return Settings.model_construct(**_Loaded().model_dump(exclude_unset=True))
    except ValidationError as error:
        lines = [
            f"{key.upper()}: {why}" if key else why
            for (key, why), detail in zip(problems(error), error.errors(), strict=True)
            if detail["type"] != "default_factory_not_called"  # Only an echo of another error.
        ]
        where = "Settings come from the environment, .env.local and .env."
        raise UserError(".\n".join([*lines, where])) from None


def is_setting(variable: str) -> bool:
    return variable.lower() in Settings.model_fields or variable.upper().startswith(HEADER_PREFIX)
