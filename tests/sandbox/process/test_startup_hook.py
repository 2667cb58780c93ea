"""The start-up hook records what the agent does, and changes nothing else that it can see."""

import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import certifi
import pytest

from tripup.sandbox import hooks
from tripup.sandbox.hooks import certificates
from tripup.sandbox.process import hook_setup


def test_modules_are_the_installed_ones_that_were_imported(rig):
    for name in ("used/__init__.py", "used/part.py", "probed.py"):
        rig.library(name, "")
    rig.file("own.py", "import used.part")
    source = "import importlib.util, csv, os, own; importlib.util.find_spec('probed'); os._exit(0)"
    assert rig.run(rig.python(source), fast=False).modules == ["used", "used.part"]


def test_files_written_leave_out_what_is_not_the_agents(rig):
    rig.file("own.py", "")
    rig.file("old", "")
    source = """
        import os, own, pathlib, sqlite3
        open("log", "a"), open("agent.py"), open(os.devnull, "w"), open("../scratch/ours", "w")
        pathlib.Path("draft").write_text("x")
        os.replace("draft", "memory é.json")
        os.remove("old")
        sqlite3.connect("state.db"), sqlite3.connect(":memory:")
    """
    expected = ["log", "draft", "memory é.json", "old", "state.db"]
    assert rig.run(rig.python(source)).files_written == [str(rig.folder / name) for name in expected]


def test_connections_leave_out_the_proxy(rig):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        source = f"""
            import os, socket, time, urllib.request
            urllib.request.urlopen(os.environ["URL"] + "/work/0")
            time.sleep(0.01)
            socket.create_connection(("localhost", {port}))
        """
        assert rig.run(rig.python(source)).connections == [f"localhost:{port}"]


def test_the_users_own_sitecustomize_still_runs(rig):
    rig.library("sitecustomize.py", "MARK = 'theirs'; print('first')")
    assert rig.run(rig.python("import sitecustomize; print(sitecustomize.MARK)")).stdout == "first\ntheirs\n"


def test_children_do_not_repeat_the_seeded_numbers(rig):
    child = "subprocess.run([sys.executable, '-c', 'import random; print(random.random())'])"
    assert len(set(rig.run(rig.python(f"import subprocess, sys; {child}; {child}"), seed=1).stdout.split())) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
def test_seams_are_installed_in_each_run_with_its_own_environment(rig, monkeypatch):
    copy = rig.folder / "inside"
    shutil.copytree(Path(hooks.__file__).parent, copy, ignore=shutil.ignore_patterns("tripup_seams*"))
    rig.file("tripup_seams.py", "import os\ndef install(): print(os.environ.get('TRIAL'))", copy)
    monkeypatch.setattr(hook_setup, "_STARTUP", copy / "startup")
    command = rig.python("print('agent')")
    cold, reason = rig.warm(command)
    assert (cold.stdout, reason) == ("None\nagent\n", None)
    assert rig.run(command, env={"TRIAL": "7"}).stdout == "7\nagent\n"


def test_a_split_bundle_trusts_its_roots_and_no_others(rig):
    rig.use_tls()
    bundle = rig.file("bundle.pem", Path(certifi.where()).read_text() + (rig.folder / "ca.pem").read_text())
    source = """
        import os, ssl, sys, urllib.request
        context = ssl.create_default_context(cafile=sys.argv[1] or None)
        print(urllib.request.urlopen(os.environ["URL"] + "/work/0", context=context).read())
        print(len(context.get_ca_certs()))
    """
    command = rig.python(source)
    expected = f"b'done'\n{len(ssl.create_default_context(cafile=bundle).get_ca_certs())}\n"
    assert rig.run([*command, str(bundle)]).stdout == expected
    assert rig.run([*command, ""], env={"SSL_CERT_FILE": str(bundle)}).stdout == expected
    assert "CERTIFICATE_VERIFY_FAILED" in rig.run([*command, certifi.where()]).stderr
    assert "FileNotFoundError" in rig.run([*command, "missing.pem"]).stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_every_public_root_is_filed_where_openssl_looks(tmp_path):
    folder = Path(certificates._folder_for(certifi.where(), str(tmp_path)))
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    for file in folder.iterdir():
        shutil.copy(file, theirs / f"{file.name}.pem")
    subprocess.run(["openssl", "rehash", theirs], check=True)
    links = [link for link in theirs.iterdir() if link.is_symlink()]
    assert len(links) > 100
    assert all(link.readlink().name.startswith(link.stem) for link in links)
