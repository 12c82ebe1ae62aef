"""The life of a serving process: start its parts, say where to go, and drain on a signal."""

import asyncio
import os
import signal
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress

from okayed.embedded import EmbeddedServer, embedded_temporal
from shared.errors import UserError
from shared.settings import Settings

EVERYTHING = ("temporal", "worker", "bot", "api")
REAL_RUNS = "has-real-runs"  # A file in the data folder, for a later start that has other settings.


async def serve(settings: Settings, parts: Collection[str] = (), *, temporal_host: str = "127.0.0.1") -> None:
    if not parts:
        parts = [part for part in EVERYTHING if part != "temporal" or not settings.temporal_address]
    if "bot" in parts:
        _ = settings.slack_mode  # Half a configuration is refused before anything starts.
    if "worker" in parts:
        _ = settings.config_file
    life = asyncio.create_task(_live(settings, parts, temporal_host))
    is_stopping = False

    def stop() -> None:
        nonlocal is_stopping
        if is_stopping:
            _say("Still stopping: a running write finishes first. After kill -9 its outcome is unknown.")
        else:
            is_stopping = True
            life.cancel()
            _say("Stopping…")

    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else [signal.SIGHUP])):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        await life
    except UserError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        if is_stopping and isinstance(error, asyncio.CancelledError):
            return
        import structlog

        structlog.get_logger(__name__).exception("crashed")  # The log hides secrets, and Python would not.
        raise UserError("It stopped on the error above. Start it again: the runs carry on.") from None


async def _live(settings: Settings, parts: Collection[str], temporal_host: str) -> None:
    async with AsyncExitStack() as stack:
        booting = None
        if "temporal" in parts:
            server = embedded_temporal(settings, ui=_wants_ui(settings), host=temporal_host)
            booting = asyncio.create_task(stack.enter_async_context(server))
            await asyncio.sleep(0)
        # A second of imports, while the server boots.
        from okayed.outages import fail_once_lost
        from okayed.parts import running_parts
        from shared.logs import start_logging

        redactor = start_logging(settings)
        temporal = await booting if booting else None
        if temporal:
            settings = settings.with_embedded_temporal(temporal.address)
        running = await stack.enter_async_context(running_parts(settings, parts, redactor))
        if _is_real(settings):
            with suppress(OSError):  # With a Temporal of one's own there may be no data folder.
                (settings.okayed_data_dir / REAL_RUNS).touch()
        _announce(temporal, running.places)
        await fail_once_lost(settings, running.client)


def _wants_ui(settings: Settings) -> bool:
    """The Web UI can approve anything, so by default it is on only until something real is connected."""
    if settings.temporal_ui is not None:
        return settings.temporal_ui
    return not (_is_real(settings) or os.path.exists(settings.okayed_data_dir / REAL_RUNS))


def _is_real(settings: Settings) -> bool:
    return bool(settings.slack_bot_token) or os.path.exists(settings.okayed_config)


def _announce(temporal: EmbeddedServer | None, places: dict[str, str]) -> None:
    own = {"Temporal": temporal.address, "Web UI": temporal.ui_url} if temporal else {}
    lines = [f"  {name:<11}{place}" for name, place in (places | own).items() if place]
    _say("\n".join([*lines, "okayed is ready. Ctrl-C stops it."]))


def _say(text: str) -> None:
    print(text, flush=True)
