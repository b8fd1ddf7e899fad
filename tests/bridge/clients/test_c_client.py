import contextlib
import json
import os
import selectors
import socket
import subprocess
import threading
import tomllib
from pathlib import Path

import psutil
import pytest


@pytest.fixture
def core(core_file):
    return tomllib.loads(core_file.read_text())


def file_of(connection, **changes):
    lines = [f"{name} = {json.dumps(value)}\r\n" for name, value in (connection | changes).items()]
    Path("connection.toml").write_text("\ufeff# Copied by hand.\r\n" + "".join(lines))
    return "connection.toml"


@contextlib.contextmanager
def paused(programs, **variables):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [programs / "scenarios", "pause_midway"]
    with subprocess.Popen(command, env=os.environ | variables, text=True, **pipes) as host:
        try:
            assert host.stdout.readline() == "waiting\n", host.stderr.read()
            yield host
        finally:
            host.kill()


def test_a_host_joins_a_core_on_its_machine(programs, run, core):
    run(programs / "scenarios", "everything", KTUNE_BRIDGE=file_of(core))
    assert not list(Path(core["folder"]).glob("*.array"))


def test_a_host_on_another_machine_uses_curve(programs, run, core):
    elsewhere = core | {"folder": "no such folder", "address": "not reachable"}
    run(programs / "scenarios", "everything", KTUNE_BRIDGE=file_of(elsewhere))
    wrong = file_of(elsewhere, curve_key="0" * 39 + "1")
    assert "new keys" in run(programs / "scenarios", "everything", KTUNE_BRIDGE=wrong, status=3)


def test_a_job_runs_and_can_be_cancelled(programs, run, core):
    run(programs / "scenarios", "job", KTUNE_BRIDGE=file_of(core))


def test_a_failure_to_connect_names_its_cause(programs, run, core):
    def failure(**variables):
        return run(programs / "scenarios", "greet_briefly", status=3, **variables)

    Path("notes.txt").write_text("my notes\n")
    Path("unquoted.toml").write_text('address = "ipc://socket"\nkey = abc\n')
    assert "missing.toml: No such file" in failure(KTUNE_BRIDGE="missing.toml")
    assert "has no address" in failure(KTUNE_BRIDGE="notes.txt")
    assert "line 2: the key" in failure(KTUNE_BRIDGE="unquoted.toml")
    assert "No core listens at ipc://gone" in failure(KTUNE_BRIDGE=file_of(core, address="ipc://gone"))
    assert "Cannot connect to nonsense" in failure(KTUNE_BRIDGE=file_of(core, address="nonsense"))
    assert "wrong key" in failure(KTUNE_BRIDGE=file_of(core, key="wrong"))
    assert "Cannot start ktune-bridge" in failure(PATH=Path.cwd())
    Path("ktune-bridge").write_text("#!/bin/sh\nexit 1\n")
    Path("ktune-bridge").chmod(0o755)
    assert "ended before it listened" in failure(PATH=Path.cwd())


def test_a_core_that_was_started_ends_with_its_host(programs):
    with paused(programs) as host:
        (core,) = psutil.Process(host.pid).children()
        assert host.communicate("\n") == ("", "")
        assert (host.returncode, core.is_running()) == (0, False)


def test_a_core_does_not_outlive_a_killed_host(programs):
    with paused(programs) as host:
        host.kill()
        # The core shares the host's standard error, which ends only when both have gone.
        assert host.communicate(timeout=60) == ("", "")


def test_a_host_notices_that_its_core_has_gone(programs):
    with paused(programs) as host:
        (core,) = psutil.Process(host.pid).children()
        core.terminate()
        while core.status() != psutil.STATUS_ZOMBIE:
            threading.Event().wait(0.01)
        assert "is lost" in host.communicate("\n")[1]
        assert host.returncode == 3


def relay(listener, port, cuts):
    """Passes bytes on, but breaks the connection in place of passing each text in `cuts`."""
    for cut in [*cuts, None]:
        with (
            listener.accept()[0] as host,
            socket.create_connection(("127.0.0.1", port)) as core,
            selectors.DefaultSelector() as selector,
        ):
            selector.register(host, selectors.EVENT_READ, core)
            selector.register(core, selectors.EVENT_READ, host)
            while data := (ready := selector.select()[0][0]).fileobj.recv(1 << 16):
                if cut and cut in data:
                    cuts.remove(cut)
                    break
                ready.data.sendall(data)


def test_a_host_resumes_after_losing_a_request_and_a_reply(programs, core):
    cuts = [b"\xa4tell", b"\xa8improved", b"\xa6trials"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = int(core["address"].rpartition(":")[2])
        threading.Thread(target=relay, args=(listener, port, cuts), daemon=True).start()
        relayed = file_of(core, address=f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with paused(programs, KTUNE_BRIDGE=relayed, RESUME="1") as host:
            assert host.communicate("\n") == ("", "")
            assert (host.returncode, cuts) == (0, [])
