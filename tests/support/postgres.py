"""A real PostgreSQL server for the tests."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile

import psycopg
import pytest
import trustme

PROGRAMS = max(glob.glob("/usr/lib/postgresql/*/bin"), default="")
needs_postgres = pytest.mark.skipif(not PROGRAMS, reason="needs Debian's postgresql package")


@contextlib.contextmanager
def running_server(tls=False):
    """Gives the URL of a PostgreSQL server of the tests' own, in a temporary folder."""
    user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            subprocess.run([f"{PROGRAMS}/{program}", "-D", folder, *words], user=user, cwd="/", check=True)

        run("initdb", "-U", "postgres", "-A", "trust", "--no-sync")
        options = f"-p {port} -k {folder} -h 127.0.0.1 -F"
        if tls:
            key = f"{folder}/server.pem"
            trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(key)
            os.chmod(key, 0o600)
            if user:
                shutil.chown(key, user)
            options += f" -c ssl=on -c ssl_cert_file={key} -c ssl_key_file={key}"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        yield f"postgresql://postgres@127.0.0.1:{port}"
        run("pg_ctl", "-w", "-m", "immediate", "stop")


def ask(url, query):
    """Runs a query, and returns its rows if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None
