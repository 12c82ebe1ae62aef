"""Making and restoring backups of a real embedded server. tests/e2e/test_restore.py has the runs' side."""

import json
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest

from okayed.embedded import embedded_temporal
from okayed.embedded.backup import DATABASE, MANIFEST, STAGING, back_up, restore
from okayed.embedded.folder import Folder, claim
from shared.errors import UserError
from shared.model.contract import WORKFLOW
from shared.settings import Settings
from shared.temporal.connection import connect
from tests.support.temporal import eventually, free_port


def settings_in(folder):
    return Settings(okayed_data_dir=folder / "data", okayed_temporal_port=free_port())


@pytest.fixture(scope="module")
async def backup(tmp_path_factory):
    """Of a running server, whose index has none of its runs."""
    own = settings_in(folder := tmp_path_factory.mktemp("original"))
    async with embedded_temporal(own, ui=False):
        client = await connect(own)
        for id, kind in (("a", WORKFLOW), ("b", WORKFLOW), ("ended", WORKFLOW), ("other", "other")):
            await client.start_workflow(kind, id=id, task_queue=f"queue-{id}")
        await client.get_workflow_handle("ended").terminate()
        with closing(sqlite3.connect(own.okayed_data_dir / DATABASE)) as database, database:
            database.execute("DELETE FROM executions_visibility")
        (own.okayed_data_dir / "notes").write_text("then")
        back_up(own.okayed_data_dir, own.okayed_data_dir / "earlier.zip")
        back_up(own.okayed_data_dir, file := folder / "backup.zip")
    return file


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def target(tmp_path):
    own = settings_in(tmp_path)
    with claim(own.okayed_data_dir) as folder:
        folder.database.write_text("A damaged database")
    (own.okayed_data_dir / "notes").write_text("now")
    return own


async def test_restore_marks_open_runs_that_the_index_lacks_and_keeps_what_was_there(backup, target):
    before = contents(data := target.okayed_data_dir)

    restored = await restore(target, backup)

    assert restored.open_runs == ["a", "b"]
    assert contents(restored.moved_to) == before
    assert {path.name for path in data.iterdir()} == {"temporal", "notes", restored.moved_to.name}
    assert (data / "notes").read_text() == "then"
    assert {path.stat().st_mode & 0o777 for path in (backup, data / "notes", data / DATABASE)} == {0o600}


async def test_a_restore_that_is_killed_leaves_no_server_running(backup, processes):
    staged = Folder(processes.folder.resolve() / "data" / STAGING / "temporal")
    restoring = await processes.serve("restore", str(backup), wait=False)
    await eventually(staged.orphan)
    await restoring.kill()
    await eventually(lambda: not staged.orphan())
    assert not (processes.folder / "data" / DATABASE).exists()


def repacked(change):
    def make(backup, file):
        with ZipFile(backup) as old, ZipFile(file, "w") as new:
            for name, content in change({name: old.read(name) for name in old.namelist()}).items():
                new.writestr(name, content)

    return make


def flipped(backup, file):
    content = bytearray(backup.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)


def of_another_server(files):
    return files | {MANIFEST: json.dumps(json.loads(files[MANIFEST]) | {"server": "1.99"})}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda backup, file: None, "No such file"),
        (lambda backup, file: file.mkdir(), "is a folder.*--mark-only"),
        (lambda backup, file: file.write_text("hello"), "not a file from `okayed backup`"),
        (lambda backup, file: file.write_bytes(backup.read_bytes()[:-100]), "damaged"),
        (flipped, "damaged"),
        (repacked(lambda files: {"readme": "hello"}), "not a file from `okayed backup`"),
        (repacked(lambda files: files | {DATABASE: files[DATABASE][:20_000]}), "damaged"),
        (repacked(lambda files: files | {DATABASE: b""}), "damaged"),
        (repacked(of_another_server), r"written by Temporal 1\.99"),
    ],
)
async def test_restore_refuses_a_bad_file_and_changes_nothing(backup, target, tmp_path, make, cause):
    make(backup, file := tmp_path / "given")
    before = contents(target.okayed_data_dir)
    with pytest.raises(UserError, match=cause):
        await restore(target, file)
    assert contents(target.okayed_data_dir) == before


async def test_restore_refuses_while_okayed_runs(backup, target):
    with claim(target.okayed_data_dir), pytest.raises(UserError, match=r"already running.*Stop it"):
        await restore(target, backup)


def test_a_backup_that_fails_leaves_no_file_and_replaces_none(backup, target, tmp_path):
    good = backup.parent / "data"
    (kept := tmp_path / "kept").write_text("mine")
    for data, file, cause in (
        (target.okayed_data_dir, tmp_path / "new", "not a database"),
        (tmp_path / "nowhere", tmp_path / "new", "nothing to back up"),
        (good, tmp_path / "nowhere/new", "was not written: No such file"),
        (good, kept, "already exists"),
    ):
        with pytest.raises(UserError, match=cause):
            back_up(data, file)
    assert (sorted(path.name for path in tmp_path.iterdir()), kept.read_text()) == (["data", "kept"], "mine")
