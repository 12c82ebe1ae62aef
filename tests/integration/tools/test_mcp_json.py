import json

import pytest

from shared.errors import UserError
from tests.support.tools import APPROVAL
from worker.config import load_config

TOOLS = ["get", "put", "drop"]


@pytest.fixture
def load(tmp_path):
    def load(entry, toml="", environment=None, **top):
        document = {"mcpServers": {"db": {"command": "db", **entry}}, **top}
        (tmp_path / "mcp.json").write_text(entry.get("text") or json.dumps(document), newline="")
        (tmp_path / "okayed.toml").write_text(f'mcp_servers = "mcp.json"\n{APPROVAL}{toml}')
        return load_config(tmp_path / "okayed.toml", environment or {})

    return load


@pytest.mark.parametrize(
    ("entry", "toml", "offered"),
    [
        ({"includeTools": ["get"]}, "", ["get"]),
        ({"includeTools": []}, "", []),
        ({"includeTools": None, "disabledTools": [], "enabled": True, "sandboxEnabled": False}, "", TOOLS),
        ({"tools": ["*"], "type": "local", "timeout": 60, "_note": "ours"}, "", TOOLS),
        ({"fromGalleryId": "db", "alwaysLoad": True, "start_on_launch": True, "baseUrl": ""}, "", TOOLS),
        ({"tools": ["*"], "allowedTools": ["get", "put"], "excludeTools": ["put"]}, "", ["get"]),
        ({"disabledTools": ["put"], "excludeTools": ["drop"]}, "", ["get"]),
        ({"disabledTools": ["put"]}, 'hide = "drop"', ["get"]),
        ({"disabledTools": ["put"]}, "hide = []", ["get", "drop"]),
        ({"includeTools": ["get", "put"]}, 'only = ["get", "drop"]', ["get"]),
    ],
)
def test_every_list_of_tools_counts(load, entry, toml, offered):
    server = load(entry, f"[servers.db]\n{toml}").servers["db"]
    assert list(filter(server.offers, TOOLS)) == offered


@pytest.mark.parametrize(
    ("entry", "top"),
    [
        ({"enabled": False}, {}),
        ({"disabled": True, "enabled": True}, {}),
        ({"isActive": False}, {}),
        ({}, {"mcp": {"excluded": ["db"]}}),
        ({}, {"mcp": {"allowed": ["another"]}}),
    ],
)
def test_a_server_that_is_switched_off_stays_off(load, entry, top):
    assert load(entry, '[servers.db]\nreads = ["get"]', **top).servers == {}


@pytest.mark.parametrize(
    ("entry", "top", "message"),
    [
        ({"Args": ["--read-only"]}, {}, r"db.Args is unknown.*Did you mean 'args'\?"),
        ({"allowWrites": False}, {}, "db.allowWrites is unknown"),
        ({"enabled": "false"}, {}, "db.enabled should be true or false"),
        ({"includeTools": {"get": True}}, {}, "db.includeTools should be a list"),
        ({"sandboxEnabled": True}, {}, "db.sandboxEnabled: okayed has no sandbox"),
        ({"url": "https://a.example", "httpUrl": "https://b.example"}, {}, "two addresses"),
        ({"args": ["${config:db.mode}"]}, {}, r"only an editor can fill in \$\{config:db.mode\}"),
        ({"envFile": "absent.env"}, {}, "db.envFile: there is no file .*absent.env"),
        ({}, {"permissions": {"deny": ["mcp__db__drop"]}}, "permissions.deny is a restriction"),
        ({"text": '{"servers": {"db": {"args": ["-r"], "args": []}}}'}, {}, "'args' is given twice"),
        ({"text": '{\n// é\n"servers": {}\n"inputs": []}'}, {}, r"Missing a comma.*at line 4"),
        ({"text": '{"servers": “x”}'}, {}, "curly quotes"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(load, entry, top, message):
    with pytest.raises(UserError, match=message):
        load(entry, **top)


def test_a_file_of_vs_code_is_read_as_vs_code_reads_it(load, tmp_path):
    text = """\ufeff{
      // Asked for at the first start.
      "inputs": [
        {"id": "database", "type": "promptString"},
        {"id": "team", "type": "pickString", "default": "platform-team"},
        {"id": "pin", "type": "promptString", "password": true},
        {"id": "api-token", "type": "promptString"}, /* The flag was forgotten. */
      ],
      "servers": {
        "db": {
          "command": "db",
          "args": ["${input:database}", "${input:pin}", "${input:api-token}", "a//b,]",],
          "envFile": "${workspaceFolder}/db.env",
          "env": {"MODE": "from-env"},
        },
        "web": {"url": "https://mcp.example", "headers": {"X-Team": "${input:team}"}},
      },
    }""".replace("\n", "\r\n")
    (tmp_path / "db.env").write_text("READ_ONLY=true\nMODE=1\nDB_PASSWORD=from-the-file\n")
    given = {"DATABASE": "analytics_db", "PIN": "a-long-pin", "API_TOKEN": "a-long-token"}
    config = load({"text": text}, environment=given)
    assert config.servers["db"].args == [*given.values(), "a//b,]"]
    assert config.servers["db"].env == {
        "READ_ONLY": "true",
        "MODE": "from-env",
        "DB_PASSWORD": "from-the-file",
    }
    assert config.servers["web"].headers == {"X-Team": "platform-team"}
    assert config.secrets == ["a-long-pin", "a-long-token", "from-the-file"]


def test_an_env_file_gives_a_server_none_of_okayeds_own_settings(load, tmp_path):
    ours = {"SLACK_BOT_TOKEN": "xoxb-ours", "openai_model": "a-long-model", "OPENAI_API_KEY": "shared-key"}
    in_file = ours | {"DB_NAME": "shop", "API_TOKEN": "the-servers-own"}
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in in_file.items()))
    entry = {"envFile": "${workspaceFolder}/.env", "env": {"KEY": "${OPENAI_API_KEY}"}}
    config = load(entry, environment=ours | {"DB_NAME": "shop"})
    assert config.servers["db"].env == {
        "DB_NAME": "shop",
        "API_TOKEN": "the-servers-own",
        "KEY": "shared-key",
    }
    assert config.secrets == ["shared-key", "the-servers-own"]
