"""The embedded server's folder: private, and used by one server at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from okayed.embedded.binary import SERVER_VERSION
from okayed.embedded.disk import disk_problem
from shared.errors import UserError


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "temporal.db"
        self.log = path / "server.log"
        self.previous_log = path / "server.previous.log"
        self.pid_file = path / "server.pid"

    def orphan(self) -> psutil.Process | None:
        """The server that a killed okayed left running on this folder."""
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(self.pid_file.read_text()))
            # A pid may have been reused, and a copied folder's names the original's server. The command
            # line settles both, where a start time would not, and would shift whenever the clock is set.
            if {"start-dev", str(self.database)} <= set(process.cmdline()):
                return process
        return None

    def forget_members(self) -> None:
        """A new server would spend seconds calling the services that the last one registered."""
        if not self.database.exists():
            return
        try:
            with closing(sqlite3.connect(self.database)) as database, database:
                database.execute("DELETE FROM cluster_membership")
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"{self.database} cannot be opened ({error}). "
                f"Restore a backup, or move {self.path} away to start with no runs."
            ) from None


@contextmanager
def claim(data_dir: Path) -> Iterator[Folder]:
    path = data_dir.resolve() / "temporal"
    with ExitStack() as stack:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.mkdir(exist_ok=True)
            path.chmod(0o700)  # The server makes its files world-readable, and so may a restore.
            stack.enter_context(FileLock(path / "lock", blocking=False, thread_local=False))
            _check_version(path / "version")
        except Timeout:
            raise UserError(
                f"Another okayed is already running on the data folder {data_dir}. Stop it, "
                "or give this one its own OKAYED_DATA_DIR and OKAYED_TEMPORAL_PORT."
            ) from None
        except OSError as error:
            raise UserError(
                disk_problem(data_dir)
                or f"Cannot use the data folder {data_dir} ({error.strerror}). "
                "Set OKAYED_DATA_DIR to a folder that you can write to."
            ) from None
        yield Folder(path)


def _check_version(file: Path) -> None:
    stored = file.read_text().strip() if file.exists() else ""
    if not stored:
        file.write_text(SERVER_VERSION)
    elif stored != SERVER_VERSION:
        raise UserError(
            f"{file.parent} was written by Temporal {stored}, and this okayed runs {SERVER_VERSION}. "
            "Use the okayed that wrote it, or set OKAYED_DATA_DIR to another folder."
        )
