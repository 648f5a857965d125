"""A real PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.project import free_port

PASSWORD = "swordfish-2027"


@contextmanager
def postgres_server():
    """Yields a connection that may write, and the address for a user who needs `PASSWORD`."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(found[0]).parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "-U", "owner", "-E", "UTF8", "--auth-local=trust", "--auth-host=scram-sha-256")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        try:
            with psycopg.connect(host=folder, port=port, user="owner", dbname="postgres", autocommit=True) as owner:
                owner.execute(f"create user analyst superuser password '{PASSWORD}'")
                yield owner, f"postgresql://analyst@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
