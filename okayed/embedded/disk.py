"""Whether the data folder's disk has room."""

import errno
import shutil
import tempfile
from pathlib import Path

LEAST_FREE_BYTES = 4 * 2**20  # Two of Temporal's largest payloads.


def disk_problem(folder: Path) -> str | None:
    """The cause and the fix, if the disk is too full to store a run. The folder need not exist yet."""
    if not _is_full(folder.absolute()):
        return None
    return (
        f"The disk of the data folder {folder} is full, so runs cannot be stored. "
        "Free some space there, or move the folder to a larger disk and set OKAYED_DATA_DIR."
    )


def _is_full(folder: Path) -> bool:
    try:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if shutil.disk_usage(nearest).free < LEAST_FREE_BYTES:
            return True
        with tempfile.TemporaryFile(dir=nearest) as probe:  # Only a write shows a quota, or a lack of inodes.
            probe.write(bytes(4096))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False
