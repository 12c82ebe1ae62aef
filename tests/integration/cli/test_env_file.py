from pathlib import Path

import pytest

from okayed.cli.admin.env_file import EnvFile
from shared.environment import load_environment


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(".env.local")


@pytest.mark.parametrize("value", ["a'b\"c", "ends\\", "\\n\\'", "${HOME} $(id) # not a comment", "é”x"])
def test_a_value_reads_back_exactly(path, value):
    EnvFile(path).save({"SAVED": value, "NEXT": "1"}, checked=True)
    assert (load_environment()["SAVED"], load_environment()["NEXT"]) == (value, "1")


def test_other_lines_stay_and_the_file_becomes_private(path):
    path.write_bytes(
        b"\xef\xbb\xbf# Mine\r\n\r\nexport saved=old\r\nPEM='a\r\nSAVED=b'\r\nSAVED=twice\r\nLAST=1"
    )
    path.chmod(0o644)
    EnvFile(path).save({"SAVED": "new", "ADDED": "2"}, checked=True)
    assert path.read_bytes() == b"# Mine\r\n\r\nSAVED='new'\r\nPEM='a\r\nSAVED=b'\r\nLAST=1\r\nADDED='2'\r\n"
    assert path.stat().st_mode & 0o777 == 0o600
    assert [file.name for file in Path().iterdir()] == [".env.local"]


def test_an_old_value_stays_as_a_comment_until_the_new_one_passes_its_check(path):
    path.write_text("KEY=worked\n")
    file = EnvFile(path)
    file.save({"KEY": "typo"}, checked=False)
    assert path.read_text() == "# KEY=worked\nKEY='typo'\n"
    file.save({"KEY": "right"}, checked=True)
    assert path.read_text() == "KEY='right'\n"
