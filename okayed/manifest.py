"""The Slack app's manifest: the one list of its scopes, events and command."""

import re
from copy import deepcopy
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Self
from urllib.parse import quote

import yaml

from shared.errors import UserError


@dataclass(frozen=True)
class Manifest:
    data: dict[str, Any]

    @classmethod
    def load(cls) -> Self:
        return cls(yaml.safe_load(files("okayed").joinpath("manifest.yml").read_bytes()))

    @property
    def scopes(self) -> frozenset[str]:
        return frozenset(self.data["oauth_config"]["scopes"]["bot"])

    @property
    def events(self) -> frozenset[str]:
        return frozenset(self.data["settings"]["event_subscriptions"]["bot_events"])

    @property
    def command(self) -> str:
        return str(self.data["features"]["slash_commands"][0]["command"])

    def with_command(self, name: str) -> Self:
        command = "/" + name.strip().lower().removeprefix("/")
        if not re.fullmatch(r"/[\w-]{1,31}", command):
            raise UserError(
                f"Slack cannot name a command {name!r}. Use up to 31 letters, digits, - or _, as in /agent."
            )
        data = deepcopy(self.data)
        data["features"]["slash_commands"][0]["command"] = command
        return type(self)(data)

    @property
    def create_link(self) -> str:
        """Opens Slack's "create an app" page with this manifest filled in."""
        text = yaml.safe_dump(self.data, sort_keys=False)
        return f"https://api.slack.com/apps?new_app=1&manifest_yaml={quote(text, safe='')}"
