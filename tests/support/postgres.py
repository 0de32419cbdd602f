"""A PostgreSQL server of the tests' own, on a socket in a temporary folder."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa

PASSWORD = "sw0rd-fish"


def programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    assert initdb, "These tests need PostgreSQL: apt-get install postgresql"
    return Path(initdb).resolve().parent


@contextlib.contextmanager
def postgres():
    """Gives the URL of a superuser, the account from which a guard has the most to fear."""
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        setup = "-D data -U analyst --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N"
        subprocess.run([programs() / "initdb", *setup.split()], check=True, **options)
        settings = ["-k", folder, "-h", "", "-F", "-c", "timezone=UTC"]
        server = subprocess.Popen([programs() / "postgres", "-D", "data", *settings], **options)
        try:
            while subprocess.run([programs() / "pg_isready", "-qh", folder]).returncode:
                assert server.poll() is None, "PostgreSQL did not start."
                time.sleep(0.1)
            query = {"host": folder}
            yield sa.URL.create(
                "postgresql+psycopg", "analyst", PASSWORD, database="postgres", query=query
            )
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
