"""A MariaDB server of the tests' own, on a socket in a temporary folder."""

import contextlib
import getpass
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa

from tests.support.postgres import PASSWORD


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert found, "These tests need MariaDB: apt-get install mariadb-server"
    return found


@contextlib.contextmanager
def mariadb():
    """Gives the URL of an account with every privilege, so that only the guards refuse."""
    with tempfile.TemporaryDirectory(prefix="maria") as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        options += ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        install = [program("mariadb-install-db"), *options, "--skip-test-db", "--skip-name-resolve"]
        subprocess.run(install, check=True, **quiet)
        Path(folder, "start.sql").write_text(
            "CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;\n"
            f"GRANT ALL ON *.* TO analyst@localhost IDENTIFIED BY '{PASSWORD}';\n"
        )
        socket = f"{folder}/socket"
        options += [f"--socket={socket}", "--skip-networking", f"--init-file={folder}/start.sql"]
        server = subprocess.Popen([program("mariadbd"), *options], **quiet)
        try:
            query = {"unix_socket": socket}
            url = sa.URL.create("mysql+pymysql", "analyst", PASSWORD, database="shop", query=query)
            while not os.path.exists(socket):
                assert server.poll() is None, "MariaDB did not start."
                time.sleep(0.1)
            yield url
        finally:
            server.kill()
            server.wait()
