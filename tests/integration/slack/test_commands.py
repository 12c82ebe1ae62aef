"""The slash command, its forms and App Home, through the playground and a real worker."""

import asyncio
from datetime import UTC, datetime

from shared.model.contract import WORKFLOW
from shared.model.views import Summary, Wanted
from shared.temporal.runs import new_id
from shared.temporal.search import memo, search_attributes
from tests.support.door import CONFIG, all_runs, answer_to, closed, finished_run, indexed, started
from tests.support.slack import (
    BOT,
    DM_BETWEEN_PEOPLE,
    INCIDENTS,
    PRIVATE_WITH_BOT,
    PRIVATE_WITHOUT_BOT,
    PUBLIC_WITHOUT_BOT,
    REQUESTER,
    SHARED,
    SRE_ONE,
)
from tests.support.temporal import eventually


async def test_the_run_gets_what_the_person_typed(stack):
    app = await stack()
    typed = "Start a &amp;amp; b in <#C123|ops> at <http://a.example|a.example> 障害 :fire:"
    await app.slack.requester.command(typed, raw=True)
    request = await app.runs.request(app.run_id(await app.slack.wait_for_message(button="Approve")))
    assert request.topic == "a &amp; b in #ops (C123) at a.example 障害 :fire:"
    assert (request.by.id, request.by.door) == (REQUESTER, "slack")


async def test_a_task_needs_no_verb_even_if_it_begins_with_one(stack):
    app = await stack(config=CONFIG)
    for verb, rest in [("list", "the failing pods"), ("run", "the numbers")]:
        request = await app.runs.request(app.run_id(await app.start(rest, verb=verb)))
        assert (request.topic, request.runbook) == (f"{verb} {rest}", None)


async def test_a_command_delivered_twice_starts_one_run(stack):
    app = await stack()
    await app.start()
    command = next(sent for sent in app.slack.delivery.log if sent.kind == "slash_commands")
    assert await app.slack.delivery.send(command.kind, command.payload) == {}
    await app.start("Another task")
    assert len(await all_runs(app, 2)) == 2


async def test_what_cannot_be_started_comes_back_with_the_fix(stack):
    app = await stack(config=CONFIG)
    requester, guest = app.slack.requester, app.slack.guest
    for person, typed, channel, fix in [
        (requester, "start a < b", PRIVATE_WITHOUT_BOT, "/invite"),
        (requester, "start a < b", DM_BETWEEN_PEOPLE, "message me directly"),
        (requester, "start a < b", SHARED, "another organisation"),
        (guest, "start a < b", INCIDENTS, "a guest"),
        (requester, "strat a < b", INCIDENTS, "Did you mean"),
        (requester, "run bonce service=api", INCIDENTS, "bounce"),
        (requester, "run bounce service=db", INCIDENTS, "web"),
        (requester, "run bounce api", INCIDENTS, "not key=value"),
    ]:
        reason, returned = (await answer_to(person, typed, channel)).split("You wrote:")
        assert fix in reason
        assert returned.strip() == typed
    await app.start()
    assert len(await all_runs(app, 1)) == 1


async def test_the_longest_text_comes_back_whole(stack):
    app = await stack(parts=["bot"])
    requester = app.slack.requester
    await requester.command("ж" * 40_000, PRIVATE_WITHOUT_BOT)
    await eventually(lambda: sum(part.text.count("ж") for part in requester.ephemerals) == 40_000)


async def test_a_failed_look_up_starts_nothing(stack):
    app = await stack(parts=["bot"])
    app.slack.faults.outage("users.info")
    assert "did not tell me who you are" in await answer_to(app.slack.requester, "start anything")


async def test_a_public_channel_is_joined(stack):
    app = await stack()
    await app.start(channel=PUBLIC_WITHOUT_BOT)
    assert BOT in app.slack.workspace.channels[PUBLIC_WITHOUT_BOT].members


async def test_a_command_with_no_worker_is_kept(stack):
    app = await stack(parts=["bot"])
    assert "kept, and is waiting" in await answer_to(app.slack.requester, "start Summarise the incident")
    await app.up("worker")
    await app.slack.wait_for_message(button="Approve")


async def test_start_alone_opens_a_form(stack):
    app = await stack()
    requester = app.slack.requester
    await requester.command("start")
    await requester.wait_for_modal()
    assert await requester.submit("First line\n<b> &amp; second") == {}
    card = await app.slack.wait_for_message(button="Approve")
    assert (await app.runs.request(app.run_id(card))).topic == "First line\n<b> &amp; second"


async def test_a_runbook_is_called_with_curly_quotes_and_links(stack):
    app = await stack(config=CONFIG)
    card = await app.start("Bounce service=api note=“see https://a.example/?x=1&y=2”", verb="Run")
    call = (await app.runs.request(app.run_id(card))).runbook
    assert call.arguments == {"service": "api", "note": "see https://a.example/?x=1&y=2"}


async def test_run_alone_leads_through_a_picker_and_a_form_to_a_plan(stack):
    app = await stack(config=CONFIG)
    requester = app.slack.requester
    await requester.command("run")
    listing = await requester.wait_for_ephemeral("Restart one service")
    assert "api | web | broken" in listing.text
    await requester.click(listing, "bounce")
    assert list((await requester.wait_for_modal("Which one")).inputs) == ["service", "note", "copies"]
    assert list(await requester.submit({"service": "web", "copies": "service"})) == ["copies"]
    assert await requester.submit({"service": "web", "copies": "2"}) == {}
    card = await app.slack.wait_for_message(button="Approve")
    step = (await app.runs.record(app.run_id(card))).plan.steps[0]
    assert (step.description, step.arguments) == ("routine x2", {"service": "web"})


async def test_status_list_and_cancel_work_in_place(stack):
    app = await stack()
    requester = app.slack.requester
    assert "no runs yet" in await answer_to(requester, "list")
    _, first = await started(app, "First task")
    _, second = await started(app, "Second task")
    assert second in await answer_to(requester, "status")
    assert "0 of 3 steps done" in await answer_to(requester, f"status {first}")
    assert "First task" in await answer_to(requester, "list")
    assert "several runs" in await answer_to(requester, "cancel")
    assert "was not cancelled" in await answer_to(app.slack.bystander, f"cancel {first}")
    (answer,) = (each for each in app.slack.bystander.ephemerals if "was not cancelled" in each.text)
    assert "@Developer" in answer.raw["text"]
    assert "Cancelled" in await answer_to(requester, f"CANCEL {(await app.runs.summary(first)).link}")
    assert (await closed(app, first)).status == "cancelled"
    assert "Cancelled Second task" in await answer_to(requester, "cancel")
    assert (await closed(app, second)).status == "cancelled"


async def test_cancel_does_not_say_cancelled_while_a_write_runs(stack, tmp_path):
    began, go = tmp_path / "began", tmp_path / "go"
    run_it = ["sh", "-c", f"touch {began}; until [ -e {go} ]; do sleep 0.05; done"]
    tool = f'[commands.slow]\ndescription = "Wait"\nrun = {run_it}\n'
    app = await stack(config=CONFIG + tool + '[runbooks.slow]\nsteps = [{ tool = "slow" }]')
    card, run = await started(app, "slow", verb="run")
    await app.slack.sre_one.click(card, "Approve")
    await eventually(began.exists)
    answer = await answer_to(app.slack.requester, "cancel")
    go.touch()
    assert ("still running" in answer, "Cancelled" in answer) == (True, False)
    assert (await closed(app, run)).status == "cancelled"


async def test_nobody_reaches_a_run_in_a_conversation_that_they_are_not_in(stack):
    app = await stack(config=CONFIG)
    approver = app.slack.sre_one
    _, run = await started(app, "bounce service=api", verb="run", channel=PRIVATE_WITH_BOT)
    await indexed(app, run, waiting_for=["@sre"])
    assert "bounce" in await answer_to(approver, "list")
    await app.slack.requester.remove(SRE_ONE, PRIVATE_WITH_BOT)
    assert "bounce" not in await answer_to(approver, "list")
    for verb in ("status", "audit", "cancel"):
        assert "no such run" in await answer_to(approver, f"{verb} {run}")
    await approver.open_home()
    assert "Nothing is waiting" in (await approver.wait_for_home()).text
    assert (await app.runs.record(run)).status == "awaiting_approval"


async def test_the_audit_is_private_and_whole(stack):
    app = await stack()
    slack, asker = app.slack, app.slack.bystander
    _, short = await finished_run(app)
    assert short in await answer_to(asker, "audit")
    _, long = await started(app, "ж" * 20_000)
    await asker.command(f"audit {long}")
    upload = await slack.wait_for(lambda: slack.bot_messages(asker.dm), "the audit as a file")
    assert "ж" * 20_000 in slack.file_content(upload[0])
    slack.faults.error("file_uploads_disabled", "files.*")
    await asker.command(f"audit {long}")
    await slack.wait_for(
        lambda: sum(part.text.count("ж") for part in slack.bot_messages(asker.dm)) >= 20_000, "every part"
    )


async def test_home_shows_what_waits_for_me_my_runs_and_results(stack):
    app = await stack(config=CONFIG)
    slack = app.slack
    await finished_run(app)
    _, run = await started(app, "bounce service=api", verb="run")
    await indexed(app, run, waiting_for=["@sre"])
    for person in (slack.sre_one, slack.requester, slack.guest):
        await person.open_home()
    home = await slack.sre_one.wait_for_home("Waiting for you")
    assert home.text.index("bounce service=api") < home.text.index("Your runs")
    assert home.links == [(await app.runs.summary(run)).link]
    mine = (await slack.requester.wait_for_home()).text
    places = [mine.index(words) for words in ("Your runs", "bounce", "Recent results", "Summarise")]
    assert places == sorted(places)
    assert "bounce" not in (await slack.guest.wait_for_home("a guest")).text


async def test_home_drops_a_plan_that_i_have_already_approved(stack):
    rule = '[[approval.rules]]\ntools = ["restart"]\napprovers = ["@sre"]\nquorum = 2\n'
    app = await stack(config=CONFIG + rule)
    slack = app.slack
    card, _ = await started(app, "bounce service=api", verb="run")
    await slack.sre_one.click(card, "Approve")

    async def counted():
        return any(SRE_ONE in row.voted for row in await all_runs(app, 1))

    await eventually(counted)
    await slack.sre_one.open_home()
    await slack.sre_two.open_home()
    assert "bounce" not in (await slack.sre_one.wait_for_home()).text
    assert "bounce" in (await slack.sre_two.wait_for_home()).text


async def test_my_own_runs_that_i_may_not_approve_hide_nothing_that_waits_for_me(stack):
    app = await stack(parts=["bot"])

    async def waiting(title, requester):
        row = Summary(
            workflow_id=new_id(),
            title=title,
            status="awaiting_approval",
            requester=requester,
            started_at=datetime.now(UTC),
            channel=INCIDENTS,
            waiting_for=["@sre"],
            wanted=[Wanted(count=1, of=["@sre"], but_not=[requester])],
        )
        await app.runs.client.start_workflow(
            WORKFLOW,
            id=row.workflow_id,
            task_queue=app.runs.task_queue,
            memo=memo(row),
            search_attributes=search_attributes(row),
        )

    await waiting("A colleague's change", REQUESTER)
    await asyncio.gather(*(waiting("My change", SRE_ONE) for _ in range(25)))
    await all_runs(app, 26)
    for_me, mine = (await answer_to(app.slack.sre_one, "list")).split("Your runs")
    assert (for_me.count("change"), "colleague" in for_me, mine.count("My change")) == (1, True, 10)
