"""Restarts the temporary server that scripts/with-server started for this run."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vbench.progress import log_duration
from vbench.systems.database import Database

# The server cannot run with much less.
MIN_SHARED_BUFFERS_BYTES = 2**20


def get_postmaster_pid() -> int:
    return int(Path(os.environ["PGDATA"], "postmaster.pid").read_text().split()[0])


def _restart_server(db: Database, shared_buffers: str) -> None:
    data_directory = Path(os.environ["PGDATA"])
    command = ["pg_ctl", "restart", "--silent", "--timeout=600", f"--log={os.environ['VSEARCH_SERVER_LOG']}"]
    if os.geteuid() == 0:
        owner = data_directory.stat()
        command = ["setpriv", f"--reuid={owner.st_uid}", f"--regid={owner.st_gid}", "--clear-groups", *command]
    db.close()
    with log_duration(f"restarting with shared_buffers={shared_buffers}"):
        subprocess.run([*command, f"--options=-c shared_buffers={shared_buffers}"], cwd=data_directory, check=True)
    db.reconnect()


@contextmanager
def override_shared_buffers(db: Database, size_bytes: int) -> Iterator[None]:
    """Run the block with shared_buffers set to `size_bytes`. Every connection but `db` is closed."""
    original = db.execute("SHOW shared_buffers")
    _restart_server(db, f"{max(size_bytes, MIN_SHARED_BUFFERS_BYTES) // 1024}kB")
    yield
    _restart_server(db, original)
