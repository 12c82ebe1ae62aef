"""A start that would take over another installation's runs, or serve them with less protection."""

import pytest
from pydantic import SecretStr

from okayed.installation import Installation, leave_note, refuse_takeover
from okayed.parts import running_parts
from okayed.playground.sample import TEAM
from shared.errors import UserError
from shared.model.contract import ANONYMOUS_API, Actor, RunRequest, SlackOrigin
from shared.temporal.runs import Runs, new_id
from shared.text.redact import Redactor
from tests.support.temporal import eventually

IN_A_WORKSPACE = {"slack": SlackOrigin(channel="C1", team="T1", playground=False)}
IN_THE_PLAYGROUND = {"slack": SlackOrigin(channel="C1", team=TEAM, playground=True)}


@pytest.fixture
def runs(client, settings):
    return Runs(client, settings.temporal_task_queue)


@pytest.fixture(autouse=True)
def _configurations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"ours": "# Ours", "copy": "# Ours", "other": "# Another"}.items():
        (tmp_path / name).write_text(text)


def real(**changes):
    return Installation(**{"has_slack": True, "has_api_token": True, "config": "ours"} | changes)


def playground(config=""):
    return Installation(has_slack=False, has_api_token=False, config=config)


async def hold(runs, *, open=True, **fields):
    await runs.start(RunRequest(topic="Anything", **fields), run := new_id())
    if not open:
        await runs.client.get_workflow_handle(run).terminate()

    async def is_indexed():
        return (await runs.page(runs.query(open=open)))[0]

    await eventually(is_indexed)


async def refusal(runs, installation):
    try:
        await refuse_takeover(runs, installation)
    except UserError as error:
        return str(error)
    return ""


async def test_a_real_installation_is_served_only_with_all_its_protection(runs):
    await leave_note(runs, real())
    assert not await refusal(runs, playground())  # There is nothing to take over yet.
    await hold(runs, open=False)
    assert "no SLACK_BOT_TOKEN" in await refusal(runs, real(has_slack=False))
    assert "no API_TOKEN" in await refusal(runs, Installation(has_api_token=False))
    assert "is ours, and this one has none" in await refusal(runs, real(config=""))
    assert "is ours, and this one has other" in await refusal(runs, real(config="other"))
    for same in (real(), real(config="copy"), Installation(has_api_token=True), Installation()):
        assert not await refusal(runs, same)
    assert not await refusal(Runs(runs.client, "another-queue"), playground())


async def test_a_configuration_may_be_moved_and_edited(runs):
    await leave_note(runs, real(config="moved-away"))
    await hold(runs)
    assert not await refusal(runs, real(config="other"))


async def test_the_playground_may_change_configuration_between_runs_and_give_way_to_a_workspace(runs):
    await leave_note(runs, playground("ours"))
    await hold(runs, open=False)
    assert not await refusal(runs, playground())
    await hold(runs, **IN_THE_PLAYGROUND)
    assert "configuration is ours" in await refusal(runs, playground("other"))
    assert not await refusal(runs, real(config="other"))


@pytest.mark.parametrize(
    ("fields", "missing"),
    [
        (IN_A_WORKSPACE, "SLACK_BOT_TOKEN"),
        ({"slack": SlackOrigin(channel="C1", team="T1")}, "SLACK_BOT_TOKEN"),
        ({"slack": SlackOrigin(channel="C1", team=TEAM), "by": Actor(id="api:ci", door="api")}, "API_TOKEN"),
        ({"slack": SlackOrigin(channel="C1", team=TEAM), "by": ANONYMOUS_API}, None),
        (IN_THE_PLAYGROUND, None),
    ],
)
async def test_with_no_note_the_runs_show_what_served_them(runs, fields, missing):
    await hold(runs, **fields)
    said = await refusal(runs, playground())
    assert f"has no {missing}" in said if missing else not said


async def test_a_takeover_is_refused_until_it_is_meant_and_then_stands(settings, runs):
    async def start(**changes):
        async with running_parts(
            settings.model_copy(update={"http_port": 0, **changes}), ["api"], Redactor()
        ):
            pass

    await start(api_token=SecretStr("first"))
    await hold(runs)
    await start(api_token=SecretStr("rotated"))
    with pytest.raises(UserError, match=r"(?s)no API_TOKEN.*OKAYED_TAKE_OVER=true"):
        await start()
    await start(okayed_take_over=True)
    await start()
