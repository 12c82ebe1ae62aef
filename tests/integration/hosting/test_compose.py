"""compose.yml and the Dockerfile against the settings and commands that they name."""

import re
from pathlib import Path

import pytest
import yaml

from bot.api.access import Authenticator
from okayed.cli.parser import parser
from shared.settings import Settings

ROOT = Path(__file__).parents[3]
# As Compose reads it when no variable is set.
COMPOSE = yaml.safe_load(re.sub(r"\$\{\w+:-(\d+)\}", r"\1", (ROOT / "compose.yml").read_text()))
SERVICES = COMPOSE["services"]


def settings_of(service):
    environment = SERVICES[service]["environment"]
    return Settings(**{name.lower(): value for name, value in environment.items() if value})


@pytest.mark.parametrize("service", SERVICES)
def test_each_service_runs_a_real_command_with_real_settings(service):
    assert parser().parse_args(SERVICES[service]["command"]).handler
    assert settings_of(service).metrics_port == int(
        re.search(r"METRICS_PORT=(\d+)", (ROOT / "Dockerfile").read_text())[1]
    )


def test_ports_are_those_listened_on_and_are_published_on_loopback_only():
    settings = settings_of("api")
    listening = {
        "temporal": [settings.okayed_temporal_port, settings.okayed_temporal_port + 1000],
        "bot": [settings.okayed_playground_port, settings.slack_http_port],
        "api": [settings.http_port],
    }
    for name, service in SERVICES.items():
        assert service.get("ports", []) == [f"127.0.0.1:{port}:{port}" for port in listening.get(name, [])]
    Authenticator(settings)  # Raises if REST would refuse to start with no token.


def test_image_is_built_from_every_package_and_from_no_settings_file():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"tests", "benchmarks"}
    links = (path for package in packages for path in (ROOT / package).rglob("*") if path.is_symlink())
    needed = {"pyproject.toml", "README.md", *packages, *(link.resolve().name for link in links)}
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == needed
