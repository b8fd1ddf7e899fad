"""`ktune-bridge` from its start to its end."""

import signal
import stat
import subprocess
import sys

import psutil
import pytest

from kernel_tuner_bridge import Client
from kernel_tuner_core import ProblemError, TuningError


def complaint(home, *options):
    command = [sys.executable, "-m", "kernel_tuner_bridge", "--child", *map(str, options)]
    ended = subprocess.run(command, input="", capture_output=True, text=True, env={"TMPDIR": str(home)})
    assert ended.returncode and "Traceback" not in ended.stderr
    return ended.stderr


def test_a_named_file_a_local_socket_and_a_limit_of_sessions(start_server, home, connect, eventually):
    server = start_server("--file", "bridge.toml", "--sessions", 1)
    assert server.file.samefile(home / "bridge.toml")
    assert stat.S_IMODE(server.file.stat().st_mode) == 0o600
    assert server.details["address"].startswith("ipc://")
    assert not psutil.Process(server.process.pid).net_connections("inet")
    assert "belongs to a server that is running" in complaint(home, "--file", server.file)

    def has_room():
        try:
            Client(server.file).close()
        except TuningError as error:
            assert "limit of 1 sessions" in str(error)
            return False
        return True

    host = connect(server.details)
    assert not has_room()
    host.close()
    eventually(has_room)
    server.process.send_signal(signal.SIGHUP)
    assert server.process.wait(60) == 0
    assert not server.file.exists() and not server.folder.exists()


def test_a_killed_server_is_noticed_and_the_next_one_tidies_up(start_server):
    killed = start_server("--file", "bridge.toml")
    with Client(killed.file) as client, client.search({"x": [1]}) as search:
        killed.process.kill()
        killed.process.wait()
        with pytest.raises(TuningError, match="has ended"):
            search.ask()
    with pytest.raises(TuningError, match="No server answers"):
        Client(killed.file)
    following = start_server("--file", "bridge.toml")
    assert not killed.folder.exists()
    assert following.details["key"] != killed.details["key"]
    following.process.terminate()
    assert following.process.wait(60) == 0
    with pytest.raises(ProblemError, match="Is ktune-bridge running"):
        Client(following.file)


def test_bad_options_are_named_and_lose_nothing(home, server):
    (home / "notes.txt").write_text("my notes\n")
    assert "is no port" in complaint(home, "--tcp", 70000)
    assert "names no interface" in complaint(home, "--listen", 5555)
    assert "already in use" in complaint(home, "--tcp", server.details["address"].rpartition(":")[2])
    assert "no connection file" in complaint(home, "--file", home / "notes.txt")
    assert "missing/bridge.toml: No such" in complaint(home, "--file", home / "missing" / "bridge.toml")
    assert [(file.name, file.read_text()) for file in home.iterdir()] == [("notes.txt", "my notes\n")]
