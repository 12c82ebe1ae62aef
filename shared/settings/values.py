"""The kinds of value that a setting can have, and what is said of a wrong one."""

import base64
import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
)

MAKE_A_KEY = "openssl rand -base64 32"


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


def reveal(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def named_tokens(text: str) -> dict[str, str]:
    if ":" not in text and "," not in text:
        text = f"default:{text}"
    pairs = [re.fullmatch(r"([\w.-]+)\s*:\s*([!-~]+)", item) for item in listed(text)]
    if not pairs or not all(pairs):
        raise ValueError("Give one secret, or name:secret,name:secret, in ASCII with no space in a secret")
    tokens = {pair[1]: pair[2] for pair in pairs if pair}
    # One secret under two names would be two votes.
    if len(set(tokens.values())) < len(pairs):
        raise ValueError("Give each token its own name and its own secret")
    return tokens


def decoded_keys(text: str) -> list[bytes]:
    keys = listed(text)
    if not keys or not all(re.fullmatch(r"[A-Za-z0-9+/_-]{43}=?", key) for key in keys):
        raise ValueError(f"Each key must be 32 bytes in base64. Make one with `{MAKE_A_KEY}`")
    return [base64.urlsafe_b64decode(key.rstrip("=") + "=") for key in keys]
