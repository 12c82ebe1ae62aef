"""Finding or fetching the `temporal` program."""

import asyncio
import shutil
import sys
from pathlib import Path

from platformdirs import user_cache_path

from shared.errors import UserError

CLI_VERSION = "1.7.0"
SERVER_VERSION = "1.31"  # The server inside that CLI. Its patch releases share a database schema.


async def temporal_binary() -> Path:
    """The pinned copy if it was fetched before, else one on PATH with the same server, else a download.

    The embedded server does not migrate its database, so no other version may open it.
    """
    prefix = user_cache_path("okayed") / f"temporal-{CLI_VERSION}"
    if fetched := _program_in(prefix):
        return fetched
    if (found := shutil.which("temporal")) and await _has_pinned_server(found):
        return Path(found)
    return await _fetch(prefix)


def _program_in(prefix: Path) -> Path | None:
    found = shutil.which("temporal", path=prefix / "bin")
    return Path(found) if found else None


async def _has_pinned_server(program: str) -> bool:
    process = await asyncio.create_subprocess_exec(
        program, "--version", stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
    )
    output, _ = await process.communicate()
    return f"Server {SERVER_VERSION}.".encode() in output


async def _fetch(prefix: Path) -> Path:
    from filelock import AsyncFileLock

    try:
        prefix.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with AsyncFileLock(prefix.parent / "download.lock"):
            if not _program_in(prefix):
                await _install(prefix)
    except Exception as error:  # rattler's errors share no narrower base class.
        raise UserError(
            f"Could not fetch the Temporal server from conda-forge: {error}\n"
            f"Check the network and try again, put version {CLI_VERSION} of Temporal's CLI on PATH, "
            "or set TEMPORAL_ADDRESS to a server of your own."
        ) from error
    if program := _program_in(prefix):
        return program
    raise UserError(f"{prefix} holds no program that can run. Check that its disk is not mounted noexec.")


async def _install(prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    print(f"Fetching the Temporal server (CLI {CLI_VERSION}, about 50 MB, once)...", file=sys.stderr)
    # Built beside its place and then renamed, so that a download cut short is never taken for a whole one.
    staging = prefix.parent / "download"
    shutil.rmtree(staging, ignore_errors=True)
    records = await solve(
        ["conda-forge"],
        [f"temporalio-cli =={CLI_VERSION}"],
        gateway=Gateway(cache_dir=staging / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, staging / "prefix", cache_dir=staging / "packages", show_progress=True)
    shutil.rmtree(prefix, ignore_errors=True)
    (staging / "prefix").rename(prefix)
    shutil.rmtree(staging)
