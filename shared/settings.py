"""Every setting: the environment, then `.env.local`, then `.env`, then these defaults."""

import base64
import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import from_json
from pydantic_settings import BaseSettings, EnvSettingsSource, InitSettingsSource

from shared.environment import load_environment
from shared.errors import UserError
from shared.temporal.variables import CA, CERT, HEADER_PREFIX, KEY, Pem, profile_variables
from shared.wire import problems

MAKE_A_KEY = "openssl rand -base64 32"
_REMOTE_ONLY = ("temporal_api_key", "temporal_tls", "temporal_grpc_meta")


def _web_address(value: str) -> str:
    if not re.fullmatch(r"(?i)https?://[^\s/]+\S*", value):
        raise ValueError("Give a whole address that starts with http:// or https://")
    return value


def _one_word(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", secret.get_secret_value()):
        raise ValueError(
            "It has a space, a curly quote or another character that no token has. Paste it again"
        )
    return secret


def _one_line(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[ -~]+", secret.get_secret_value()):
        raise ValueError("A header is one line of ASCII. Paste it again")
    return secret


def _user_path(path: Path) -> Path:
    if not str(path).isprintable():
        raise ValueError(
            "It has a no-break space, a line break or another invisible character. Type it again"
        )
    return Path(os.path.expanduser(path))


Port = Annotated[int, Field(ge=0, le=65535)]
Url = Annotated[str, AfterValidator(_web_address)]
Token = Annotated[SecretStr, AfterValidator(_one_word)]
Header = Annotated[str, Field(pattern=r"^[a-z0-9.-]+$")]
HeaderValue = Annotated[SecretStr, AfterValidator(_one_line)]
UserPath = Annotated[Path, AfterValidator(_user_path)]
LogLevel = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"],
    BeforeValidator(lambda level: "WARNING" if str(level).upper() == "WARN" else str(level).upper()),
]


class Settings(BaseModel, hide_input_in_errors=True, extra="forbid"):
    """Plain values: `Settings()` is the defaults, and only `load_settings` reads the environment."""

    temporal_address: str | None = Field(
        default=None, description="host:port of your own Temporal. Unset, `okayed` runs an embedded one."
    )
    temporal_namespace: str = Field(default="default", description="The Temporal namespace.")
    temporal_task_queue: str = Field(default="ai-agent", description="The task queue that workers poll.")
    temporal_api_key: Token | None = Field(default=None, description="A Temporal API key. It turns TLS on.")
    temporal_tls: bool | None = Field(
        default=None, description="Use TLS. Unset, it is on when an API key or any TLS setting is given."
    )
    temporal_tls_ca: UserPath | None = Field(
        default=None,
        description="PEM file of the CA that signed the server's certificate, if it is a private one.",
    )
    temporal_tls_cert: UserPath | None = Field(
        default=None, description="PEM file of the client certificate (mTLS)."
    )
    temporal_tls_key: UserPath | None = Field(default=None, description="PEM file of that certificate's key.")
    temporal_tls_server_name: str | None = Field(
        default=None, description="The name on the server's certificate, if it is not the address's host."
    )
    temporal_tls_server_ca_cert_path: UserPath | None = Field(
        default=None, description="Temporal's standard name for TEMPORAL_TLS_CA."
    )
    temporal_tls_client_cert_path: UserPath | None = Field(
        default=None, description="Temporal's standard name for TEMPORAL_TLS_CERT."
    )
    temporal_tls_client_key_path: UserPath | None = Field(
        default=None, description="Temporal's standard name for TEMPORAL_TLS_KEY."
    )
    temporal_tls_server_ca_cert_data: SecretStr | None = Field(
        default=None, description="The CA's PEM text, in place of a file."
    )
    temporal_tls_client_cert_data: SecretStr | None = Field(
        default=None, description="The client certificate's PEM text, in place of a file."
    )
    temporal_tls_client_key_data: SecretStr | None = Field(
        default=None, description="Its key's PEM text, in place of a file."
    )
    temporal_grpc_meta: dict[Header, HeaderValue] | None = Field(
        default=None, description="A header for every call to Temporal. In NAME, `_` stands for `-`."
    )
    temporal_profile: str | None = Field(
        default=None, description="The profile of Temporal's own configuration file to connect by."
    )
    temporal_config_file: UserPath | None = Field(
        default=None, description="That file, if it is not in its usual place."
    )
    temporal_wait: float = Field(
        default=300, gt=0, description="Seconds that a process waits for an absent Temporal before it exits."
    )
    temporal_ui: bool | None = Field(
        default=None,
        description="Serve the embedded Web UI. Unset, it is on with no Slack tokens and no okayed.toml.",
    )

    log_level: LogLevel = Field(default="INFO", description="DEBUG, INFO, WARNING, ERROR or CRITICAL.")

    http_host: str = Field(
        default="127.0.0.1", description="Where REST listens. Beyond loopback it needs API_TOKEN."
    )
    http_port: Port = Field(default=3000, description="The REST port.")
    http_allow_open_bind: bool = Field(
        default=False,
        description="Let REST listen beyond loopback with no token, in a container published on loopback.",
    )
    cors_origin: str | None = Field(
        default=None, description="The web origin that may call REST from a browser."
    )
    api_token: SecretStr | None = Field(
        default=None, description="The REST bearer token: one secret, or `name:secret,name:secret`."
    )
    api_admins: str | None = Field(
        default=None, description="Names of the tokens that reach every run, separated by commas."
    )
    metrics_port: Port | None = Field(default=None, description="A port for /healthz, /readyz and /metrics.")

    slack_bot_token: Token | None = Field(default=None, description="The Slack app's bot token (xoxb-).")
    slack_app_token: Token | None = Field(
        default=None, description="Its app-level token (xapp-), for Socket Mode."
    )
    slack_signing_secret: Token | None = Field(
        default=None,
        description="Its signing secret, to take HTTP requests when there is no app-level token.",
    )
    slack_api_url: Url = Field(default="https://slack.com/api/", description="Slack's Web API.")
    slack_command: str = Field(default="/agent", description="The slash command, as in the app's manifest.")
    slack_http_host: str = Field(default="127.0.0.1", description="Where Slack's HTTP requests are taken.")
    slack_http_port: Port = Field(default=3001, description="The port for Slack's HTTP requests.")

    openai_api_key: Token | None = Field(
        default=None, description="The model endpoint's key, if it needs one."
    )
    openai_base_url: Url | None = Field(
        default=None, description="An OpenAI-compatible endpoint. Unset, OpenAI's."
    )
    openai_model: str | None = Field(
        default=None, description="The model's name. Unset, the offline model serves."
    )
    openai_max_tokens: int | None = Field(default=None, gt=0, description="The most tokens in one reply.")
    openai_max_tokens_field: Literal["max_completion_tokens", "max_tokens"] = Field(
        default="max_completion_tokens", description="That limit's name in a request; some want `max_tokens`."
    )
    openai_extra_body: dict[str, JsonValue] = Field(
        default={}, description="A JSON object of further fields for every model request."
    )
    openai_timeout: float = Field(
        default=300, gt=0, allow_inf_nan=False, description="Seconds to wait for one model call."
    )
    openai_prompt_chars: int = Field(default=200_000, gt=0, description="The most characters in one prompt.")

    okayed_data_dir: UserPath = Field(
        default_factory=lambda: user_data_path("okayed"),
        description="Where the embedded server keeps its runs. Unset, your user data folder.",
    )
    okayed_config_dir: UserPath = Field(
        default=Path(), description="The folder in which okayed.toml is looked for. It need not hold one."
    )
    okayed_config: UserPath = Field(
        default_factory=lambda settings: settings["okayed_config_dir"] / "okayed.toml",
        description="The file of tools, approval rules and runbooks, which must exist. Unset, okayed.toml.",
    )
    okayed_take_over: bool = Field(
        default=False, description="Serve runs that another installation served last. Set it for one start."
    )
    okayed_encryption_keys: SecretStr | None = Field(
        default=None,
        description="Comma-separated base64 keys of 32 bytes. The first encrypts, and all decrypt.",
    )
    okayed_temporal_port: int = Field(
        default=7233, ge=1, le=64535, description="The embedded server's port. Its Web UI is 1000 above."
    )
    okayed_playground_port: Port = Field(default=3100, description="The playground's port.")

    @property
    def temporal_target(self) -> str:
        return self.temporal_address or f"localhost:{self.okayed_temporal_port}"

    @property
    def temporal_headers(self) -> dict[str, str]:
        return {name: _reveal(value) for name, value in (self.temporal_grpc_meta or {}).items()}

    def pem(self, names: Pem) -> dict[str, Path | SecretStr]:
        """A certificate or key, by each variable that gives it."""
        return {name: value for name in names if (value := getattr(self, name.lower()))}

    def with_embedded_temporal(self, address: str) -> Self:
        """Credentials for another Temporal may be in the same file, and are not for this one."""
        unset = dict.fromkeys(name for name, _ in self if name.startswith(_REMOTE_ONLY))
        return self.model_copy(update={**unset, "temporal_address": address})

    @property
    def config_file(self) -> Path | None:
        """Checked only when read, since only a worker needs the file."""
        if os.path.exists(self.okayed_config):
            return self.okayed_config
        if "okayed_config" in self.model_fields_set:
            name, path = "OKAYED_CONFIG", self.okayed_config
        elif not os.path.isdir(self.okayed_config_dir):
            name, path = "OKAYED_CONFIG_DIR", self.okayed_config_dir
        else:
            return None
        raise UserError(
            f"{name} names {path.absolute()}, which cannot be found. Correct it, or leave it unset."
        )

    @property
    def slack_mode(self) -> Literal["none", "socket", "http"]:
        """How Slack's events arrive. Checked only when read, since a lone worker needs just the bot token."""
        bot, app = _reveal(self.slack_bot_token), _reveal(self.slack_app_token)
        if not (bot or app or self.slack_signing_secret):
            return "none"
        if bot.startswith("xapp-") and app.startswith("xoxb-"):
            raise UserError(
                "SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped. The bot token is the xoxb- one."
            )
        if not bot.startswith("xoxb-"):
            raise UserError(
                f"SLACK_BOT_TOKEN is {'not a bot token' if bot else 'missing'}. Set it to the xoxb- token on "
                "the Slack app's OAuth & Permissions page, or run `okayed setup`."
            )
        if app.startswith("xapp-"):
            return "socket"
        if self.slack_signing_secret and not app:
            return "http"
        raise UserError(
            f"SLACK_APP_TOKEN is {'not an app-level token' if app else 'missing'}. Set it to the xapp- token "
            "on the Slack app's Basic Information page, or run `okayed setup`. To take Slack's events "
            "over HTTP, set SLACK_SIGNING_SECRET instead."
        )

    @property
    def model_is_set(self) -> bool:
        if self.openai_model is None and (self.openai_api_key or self.openai_base_url):
            given = "OPENAI_API_KEY" if self.openai_api_key else "OPENAI_BASE_URL"
            raise UserError(
                f"{given} is set but OPENAI_MODEL is not. Set OPENAI_MODEL to the model's name, "
                f"or unset {given} to use the offline model."
            )
        return self.openai_model is not None

    @property
    def api_tokens(self) -> dict[str, str]:
        """Each REST token's secret, by the name that approval rules know it by."""
        return _named_tokens(_reveal(self.api_token)) if self.api_token else {}

    @property
    def encryption_keys(self) -> list[bytes]:
        return _keys(_reveal(self.okayed_encryption_keys)) if self.okayed_encryption_keys else []

    def secrets(self) -> list[str]:
        """Every secret value, for redaction."""
        whole = [_reveal(value) for _, value in self if isinstance(value, SecretStr)]
        passwords = [
            unquote(urlsplit(url or "").password or "") for url in (self.openai_base_url, self.slack_api_url)
        ]
        parts = [*self.api_tokens.values(), *_listed(_reveal(self.okayed_encryption_keys))]
        # A header's last word is the secret of `Bearer SECRET`. A namespace is none, and is often sent too.
        headers = (value for value in self.temporal_headers.values() if value != self.temporal_namespace)
        parts += (value.rpartition(" ")[2] for value in headers)
        return [secret for secret in dict.fromkeys([*whole, *parts, *passwords]) if secret]

    @field_validator("temporal_address")
    @classmethod
    def _is_host_and_port(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}", address):
            raise ValueError("Give host:port with no scheme, such as temporal.example.com:7233")
        return address

    @field_validator("slack_api_url")
    @classmethod
    def _ends_in_slash(cls, url: str) -> str:
        return url.rstrip("/") + "/"

    @field_validator("slack_command")
    @classmethod
    def _is_slash_command(cls, command: str) -> str:
        if not re.fullmatch(r"/?[\w-]{1,31}", command):
            raise ValueError("Give one word of up to 31 characters, such as /agent")
        return "/" + command.removeprefix("/").lower()

    @field_validator("openai_extra_body", mode="before")
    @classmethod
    def _is_json_object(cls, value: object) -> object:
        try:
            return from_json(value) if isinstance(value, str) else value
        except ValueError:
            raise ValueError(
                """Give a JSON object in single quotes, such as '{"temperature": 0}'"""
            ) from None

    @field_validator("api_token", "okayed_encryption_keys")
    @classmethod
    def _can_be_parsed(cls, value: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        parse = _named_tokens if info.field_name == "api_token" else _keys
        if value:
            parse(_reveal(value))
        return value

    @model_validator(mode="after")
    def _temporal_settings_agree(self) -> Self:
        for given in map(self.pem, (CA, CERT, KEY)):
            if len(set(given.values())) > 1:
                raise ValueError(f"{' and '.join(given)} are the same setting. Keep only one")
        for one, other in ((CERT, KEY), (KEY, CERT)):
            if self.pem(one) and not self.pem(other):
                name = next(iter(self.pem(one)))
                raise ValueError(f"{name} and {other[one.index(name)]} go together. Set both, or neither")
        for name, value in self:
            if name.startswith(_REMOTE_ONLY) and value and not self.temporal_address:
                raise ValueError(
                    f"{name.upper()} is for your own Temporal. Set TEMPORAL_ADDRESS too, or unset it"
                )
        return self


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


def _reveal(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _named_tokens(text: str) -> dict[str, str]:
    if ":" not in text and "," not in text:
        text = f"default:{text}"
    pairs = [re.fullmatch(r"([\w.-]+)\s*:\s*([!-~]+)", item) for item in _listed(text)]
    if not pairs or not all(pairs):
        raise ValueError("Give one secret, or name:secret,name:secret, in ASCII with no space in a secret")
    tokens = {pair[1]: pair[2] for pair in pairs if pair}
    # One secret under two names would be two votes.
    if len(set(tokens.values())) < len(pairs):
        raise ValueError("Give each token its own name and its own secret")
    return tokens


def _keys(text: str) -> list[bytes]:
    keys = _listed(text)
    if not keys or not all(re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", key) for key in keys):
        raise ValueError(f"Each key must be 32 bytes in base64. Make one with `{MAKE_A_KEY}`")
    return [base64.urlsafe_b64decode(key.rstrip("=") + "=") for key in keys]
