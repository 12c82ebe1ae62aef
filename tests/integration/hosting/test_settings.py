import base64
import os
import re
from pathlib import Path

import pytest

from shared.environment import load_environment
from shared.errors import UserError
from shared.settings import Settings, load_settings
from shared.temporal.variables import CA, CERT

ROOT = Path(__file__).parents[3]
EXAMPLE = (ROOT / ".env.example").read_text()
FIELDS = {name.upper().replace("_META", "_META_NAME"): field for name, field in Settings.model_fields.items()}
KEY = base64.b64encode(b"\xfb" * 32).decode()


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text):
    Path(".env").write_bytes(text.encode())
    return load_settings()


def test_the_environment_beats_env_local_which_beats_env(monkeypatch):
    Path(".env.local").write_text("HTTP_PORT=2\nSLACK_HTTP_PORT=2\nMETRICS_PORT=\nDEPLOY_TOKEN=local")
    monkeypatch.setenv("HTTP_PORT", "3")
    monkeypatch.setenv("SLACK_HTTP_PORT", "")
    loaded = load("HTTP_PORT=1\nSLACK_HTTP_PORT=1\nMETRICS_PORT=1\nDEPLOY_TOKEN=shared")
    assert (loaded.http_port, loaded.slack_http_port, loaded.metrics_port) == (3, 2, 1)
    assert load_environment()["DEPLOY_TOKEN"] == "local"
    assert "DEPLOY_TOKEN" not in os.environ


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_a_dollar_sign_survives(quote):
    assert load(f"API_TOKEN={quote}a$b${{HOME}}$${quote}").api_tokens == {"default": "a$b${HOME}$$"}


def test_a_file_as_people_save_it_reads_the_same():
    untidy = load('\ufeffhttp_port = 4000 \r\n\r\nexport LOG_LEVEL="debug" # loud\r\nSLACK_COMMAND=Ops\r\n')
    assert untidy == Settings(http_port=4000, log_level="DEBUG", slack_command="/ops")


def test_utf_16_is_refused_by_name():
    Path(".env").write_text("HTTP_PORT=1", encoding="utf-16")
    with pytest.raises(UserError, match=r"\.env is not UTF-8"):
        load_settings()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("HTTP_PORT=hunter2", "HTTP_PORT: .*integer"),
        ("HTTP_PORT=70000", "HTTP_PORT: .*65535"),
        ("LOG_LEVEL=hunter2", "LOG_LEVEL: .*'DEBUG'"),
        ("TEMPORAL_ADDRESS=https://hunter2:7233", "TEMPORAL_ADDRESS: Give host:port"),
        ("TEMPORAL_API_KEY=hunter2", "TEMPORAL_API_KEY .* Set TEMPORAL_ADDRESS"),
        ("TEMPORAL_ADDRESS=a:1\nTEMPORAL_TLS_KEY=hunter2", "TEMPORAL_TLS_KEY and TEMPORAL_TLS_CERT"),
        (
            "TEMPORAL_ADDRESS=a:1\nTEMPORAL_TLS_CLIENT_KEY_DATA=hunter2",
            "and TEMPORAL_TLS_CLIENT_CERT_DATA go",
        ),
        ("TEMPORAL_TLS_CA=a\nTEMPORAL_TLS_SERVER_CA_CERT_PATH=hunter2", "are the same setting"),
        ("TEMPORAL_TLS_SERVER_CA_CERT_PATH=hunter2", "_CERT_PATH .* Set TEMPORAL_ADDRESS"),
        ("TEMPORAL_ADDRESS=a:1\nTEMPORAL_TLS_CERT_PATH=hunter2", "_CERT_PATH is not .* TLS would be off"),
        ("TEMPORAL_ADDRESS=a:1\nTEMPORAL_GRPC_META_KEY=hunter2é", "TEMPORAL_GRPC_META.KEY: .*ASCII"),
        ("TEMPORAL_CONFIG_FILE=missing.toml", "from missing.toml"),
        ("API_TOKEN=hunter2\nTEMPORAL_CONFIG_FILE=.env", r"from .env .*line 1"),
        ("OPENAI_BASE_URL=hunter2:8000/v1", "OPENAI_BASE_URL: .*http://"),
        ("OPENAI_EXTRA_BODY={hunter2}", "OPENAI_EXTRA_BODY: Give a JSON object"),
        ("OPENAI_API_KEY=Bearer hunter2", "OPENAI_API_KEY: It has a space"),
        ("OKAYED_ENCRYPTION_KEYS=hunter2", "OKAYED_ENCRYPTION_KEYS: .*openssl rand"),
        ("OKAYED_ENCRYPTION_KEYS=,", "OKAYED_ENCRYPTION_KEYS: "),
        ("API_TOKEN=ci:hunter2,cron:hunter2", "API_TOKEN: .*its own secret"),
        ("API_TOKEN=ci:hunter2,ci:other", "API_TOKEN: .*its own name"),
        ("API_TOKEN=hunter2,other", "API_TOKEN: .*name:secret"),
        ("OKAYED_CONFIG=my\xa0tools.toml", "OKAYED_CONFIG: .*no-break space"),
        ("API_TOKEN=ci:", "API_TOKEN: .*name:secret"),
        ("\n\nAPI_TOKEN=“hunter2”", "line 3: replace the curly quotes"),
        ("A=1\n\nAPI_TOKEN='hunter2", "line 3: write it as NAME=value"),
        ("API_TOKEN: hunter2", "line 1: write it as NAME=value"),
    ],
)
def test_a_bad_value_is_named_and_never_quoted(text, error):
    with pytest.raises(UserError, match=error) as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value).lower()
    assert "default factory" not in str(refusal.value)


@pytest.mark.parametrize(
    "text", ["OKAYED_CONFIG=okayed.toml", "OKAYED_CONFIG=opps/okayed.toml", "OKAYED_CONFIG_DIR=opps"]
)
def test_a_named_configuration_must_be_there(text):
    with pytest.raises(UserError, match=f"{text.partition('=')[0]} names .* cannot be found"):
        _ = load(text).config_file


def test_an_unnamed_configuration_is_used_if_it_is_there():
    Path("ops").mkdir()
    assert load("OKAYED_CONFIG_DIR=ops").config_file is None
    Path("ops/okayed.toml").touch()
    assert load("OKAYED_CONFIG_DIR=ops").config_file == Path("ops/okayed.toml")
    assert load("").config_file is None


def test_slack_mode_follows_the_tokens():
    both = {"slack_bot_token": "xoxb-1", "slack_signing_secret": "s"}
    assert Settings().slack_mode == "none"
    assert Settings(**both).slack_mode == "http"
    assert Settings(**both, slack_app_token="xapp-1").slack_mode == "socket"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("SLACK_BOT_TOKEN=xoxb-1", "SLACK_APP_TOKEN is missing"),
        ("SLACK_APP_TOKEN=xapp-1", "SLACK_BOT_TOKEN is missing"),
        ("SLACK_SIGNING_SECRET=s", "SLACK_BOT_TOKEN is missing"),
        ("SLACK_BOT_TOKEN=xapp-1\nSLACK_APP_TOKEN=xoxb-1", "swapped"),
        ("SLACK_BOT_TOKEN=xoxp-1\nSLACK_APP_TOKEN=xapp-1", "not a bot token"),
        ("SLACK_BOT_TOKEN=xoxb-1\nSLACK_APP_TOKEN=xoxb-1", "not an app-level token"),
    ],
)
def test_half_a_slack_configuration_is_an_error_only_for_who_needs_all_of_it(text, error):
    loaded = load(text)
    with pytest.raises(UserError, match=error):
        _ = loaded.slack_mode


def test_a_key_without_a_model_is_not_taken_for_offline():
    assert not Settings().model_is_set
    assert Settings(openai_model="small").model_is_set
    for text in ("OPENAI_API_KEY=k", "OPENAI_BASE_URL=http://localhost/v1"):
        with pytest.raises(UserError, match="Set OPENAI_MODEL"):
            _ = load(text).model_is_set


def test_secrets_include_each_item_of_a_list():
    loaded = load(
        f"API_TOKEN=ci:one, cron:two:2\nOKAYED_ENCRYPTION_KEYS={KEY},\nSLACK_BOT_TOKEN=xoxb-1\n"
        "OPENAI_BASE_URL=https://me:p%40ss@model.test/v1"
    )
    assert loaded.api_tokens == {"ci": "one", "cron": "two:2"}
    assert loaded.encryption_keys == [b"\xfb" * 32]
    assert {"one", "two:2", KEY, "xoxb-1", "p@ss"} <= set(loaded.secrets())


PROFILES = """
[profile.default]
address = "default.test:7233"
tls.disabled = true

[profile.ops]
address = "ops.test:7233"
namespace = "operations"
api_key = "profile-key"
grpc_meta = { x-proxy = "Bearer proxy-key", temporal-namespace = "operations" }
tls = { client_cert_path = "cert.pem", client_key_data = "profile-pem", server_ca_cert_path = "ca.pem" }
"""


def test_temporals_profile_fills_in_what_no_variable_gives():
    Path("temporal.toml").write_text(PROFILES)
    loaded = load("TEMPORAL_CONFIG_FILE=temporal.toml\nTEMPORAL_PROFILE=ops\nTEMPORAL_TLS_CA=mine.pem")
    assert (loaded.temporal_address, loaded.temporal_namespace) == ("ops.test:7233", "operations")
    assert loaded.pem(CA) == {"TEMPORAL_TLS_CA": Path("mine.pem")}
    assert loaded.pem(CERT) == {"TEMPORAL_TLS_CLIENT_CERT_PATH": Path("cert.pem")}
    assert loaded.temporal_headers["x-proxy"] == "Bearer proxy-key"
    assert set(loaded.secrets()) == {"profile-key", "profile-pem", "proxy-key"}
    assert load("TEMPORAL_CONFIG_FILE=temporal.toml").temporal_tls is False
    assert load("TEMPORAL_CONFIG_FILE=temporal.toml\nTEMPORAL_API_KEY=key").temporal_tls is True


def test_the_example_lists_every_setting_and_changes_nothing_even_uncommented():
    assert re.findall(r"(?m)^# (\w+)=", EXAMPLE) == list(FIELDS)
    assert load(EXAMPLE) == Settings()
    assert load(re.sub(r"(?m)^# (\w+=)", r"\1", EXAMPLE)) == Settings()


def test_the_docs_and_the_example_agree_with_the_code():
    docs = (ROOT / "docs/settings.md").read_text()
    defaults = dict(re.findall(r"(?m)^# (\w+)=(.*)$", EXAMPLE))
    rows = re.findall(r"(?m)^\| `([A-Z_]+)` \| `?(.*?)`? \| (.*) \|$", docs)
    assert rows == [(name, defaults[name], field.description) for name, field in FIELDS.items()]
    for name, default, description in rows:
        assert f"# {description}\n# {name}={default}\n" in EXAMPLE
    for block in re.findall(r"(?s)```sh\n(TEMPORAL_.*?)```", docs):
        assert load(block).temporal_address
