"""What the Docker back end asks of an engine, seen by a stand-in on a private socket."""

import json
import sys
import threading
from tempfile import TemporaryDirectory

import pytest

from calibrant import external
from calibrant.errors import InputError
from calibrant.runners.sandbox import Job, Limits, require, run
from calibrant.runners.sandbox.docker import Docker
from tests.sandbox.engine import Engine
from tests.workers.support import draws, run_on, small_study, write


@pytest.fixture(autouse=True)
def engine(monkeypatch, tmp_path):
    proxies = {"default": {"httpProxy": "http://made-up.invalid"}}
    write(tmp_path / "config.json", json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "CALIBRANT_IMAGE"):
        monkeypatch.delenv(name, raising=False)
    with TemporaryDirectory() as short, Engine(f"{short}/engine") as server:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{short}/engine")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_container_is_locked_down_and_removed(engine, tmp_path):
    limits = Limits(memory=2**28, processes=9, file_size=99)
    job = Job(
        ("sh", "-c", "cat; echo $A; exit 3"), tmp_path, (tmp_path / "in",), {"A": "b"}, limits
    )
    outcome = run(require("docker"), job, 10)
    assert (outcome.status, outcome.output, outcome.exceeded) == (3, "b\n", None)
    created, host = engine.created, engine.created["HostConfig"]
    assert sorted(created["Env"]) == ["A=b", f"HOME={tmp_path}", "LANG=C.UTF-8"]
    assert created["Image"] == "calibrant-sandbox" and created["StdinOnce"]
    expected = {
        "NetworkMode": "none",
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "Memory": 2**28,
        "MemorySwap": 2**28,
        "PidsLimit": 9,
    }
    assert {name: host[name] for name in expected} == expected
    assert {"Name": "fsize", "Soft": 99, "Hard": 99} in host["Ulimits"]
    mounts = [(mount["Source"], mount["ReadOnly"]) for mount in host["Mounts"]]
    assert mounts == [(str(tmp_path), False), (str(tmp_path / "in"), True)]
    assert engine.requests[-1] == "DELETE /containers/one"


def test_a_container_that_overruns_is_killed_and_removed(engine, tmp_path):
    outcome = run(require("docker"), Job(("sleep", "60"), tmp_path), 0.2)
    assert (outcome.status, outcome.exceeded) == (137, "time")
    assert "DELETE /containers/one" in engine.requests


def test_the_engines_word_on_memory_is_passed_on(engine, tmp_path):
    engine.starved = True
    assert run(require("docker"), Job(("true",), tmp_path), 10).exceeded == "memory"


def test_a_container_that_cannot_start_is_removed(engine, tmp_path):
    engine.can_start = False
    with pytest.raises(InputError, match="executable file not found"):
        run(require("docker"), Job(("absent",), tmp_path), 10)
    assert engine.requests[-1] == "DELETE /containers/one"


def test_a_missing_image_is_never_pulled(engine):
    engine.has_image = False
    with pytest.raises(InputError, match="docker build -t calibrant-sandbox"):
        require("docker")
    assert engine.requests == ["GET /version", "GET /images/calibrant-sandbox/json"]


def test_a_worker_serves_many_runs_from_one_container(engine, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="needs this very Python"):
        external(lambda data, samples: data, sandbox="docker")
    monkeypatch.setattr(Docker, "python", sys.executable)
    script = write(tmp_path / "a.py", "def analyze(data, _): return data.iloc[:, 0].rename() * 0")
    study = small_study()
    batch = run_on(external(script, sandbox="docker", workers=1), study, draws(study, 3))
    assert batch.errors == (None,) * 3
    assert engine.requests.count("POST /containers/create") == 1


def test_without_bubblewrap_docker_is_used_and_without_both_code_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert require().name == "docker"
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(InputError, match=r"must run in a sandbox.*bubblewrap.*Docker"):
        require()
