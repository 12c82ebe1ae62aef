"""compose.yml and the Dockerfile against the settings and commands that they name."""

import re
import tomllib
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
DOCS = (ROOT / "docs/deploy.md").read_text()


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
    needed = {
        "pyproject.toml",
        "constraints.txt",
        "README.md",
        *packages,
        *(link.resolve().name for link in links),
    }
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == needed


def test_one_service_builds_the_image_that_all_run_and_the_docs_extend():
    assert [name for name, service in SERVICES.items() if "build" in service] == ["temporal"]
    assert {service["image"] for service in SERVICES.values()} == set(re.findall(r"(?m)^FROM (.*)", DOCS))


def test_the_documented_address_of_this_machine_is_known_wherever_a_model_is_called():
    host = re.search(r"OPENAI_BASE_URL=http://([\w.]+)", DOCS)[1]
    for service in ("worker", "bot", "client"):
        assert f"{host}:host-gateway" in SERVICES[service]["extra_hosts"]


def test_the_image_pins_every_dependency_as_the_project_does():
    pins = {line.partition(" ;")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    direct = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", pin) for pin in pins)
    assert {re.sub(r"\[.*\]", "", pin) for pin in direct} < pins, "Run the command in docs/deploy.md."
    assert "--constraints /src/constraints.txt" in (ROOT / "Dockerfile").read_text()
