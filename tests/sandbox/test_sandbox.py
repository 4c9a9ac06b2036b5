"""What every back end promises."""

import os
import socket
import threading
import uuid

import pytest

from calibrant.runners.sandbox import Job, Limits, collect, run
from tests.workers.support import survivors

MIB = 2**20


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def python(sandbox, folder):
    def execute(code, seconds=30, **options):
        return run(sandbox, Job((sandbox.python, "-c", code), folder, **options), seconds)

    return execute


def test_it_reads_its_inputs_and_writes_its_folder(python, folder, tmp_path):
    given = tmp_path / "given.txt"
    given.write_text("counts")
    code = f"open('out', 'w').write(open('{given}').read()); print('done'); exit(3)"
    outcome = python(code, inputs=(given,))
    assert (outcome.status, outcome.output, outcome.exceeded) == (3, "done\n", None)
    assert collect(folder, "out") == b"counts"


def test_inputs_are_read_only_and_other_files_are_absent(python, tmp_path):
    given, private = tmp_path / "given.txt", tmp_path / "private.txt"
    given.write_text("mine")
    private.write_text("mine")
    assert "Read-only file system" in python(f"open('{given}', 'w')", inputs=(given,)).output
    assert "FileNotFoundError" in python(f"open('{private}')", inputs=(given,)).output
    python(f"open('{tmp_path}/new', 'w')")
    assert given.read_text() == "mine" and not (tmp_path / "new").exists()


def test_the_system_is_read_only(python):
    code = "import os, sys; print([os.access(p, os.W_OK) for p in ('/', '/usr', sys.prefix)])"
    assert python(code).output == "[False, False, False]\n"


def test_it_has_none_of_the_hosts_environment(python, monkeypatch):
    monkeypatch.setenv("MADE_UP_TOKEN", "from-the-host")
    code = "import os; print(os.environ); print(open('/proc/1/environ').read())"
    output = python(code, environment={"GIVEN": "on-purpose"}).output
    assert "on-purpose" in output and "from-the-host" not in output


def test_it_has_no_network(python):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        socket.create_connection(address).close()
        outcome = python(f"import socket; socket.create_connection({address}, 2)")
    assert "ConnectionRefusedError" in outcome.output


def test_time_is_capped_and_nothing_survives(python):
    mark = uuid.uuid4().hex
    nap = f"[sys.executable, '-c', 'import time; time.sleep(60)', '{mark}']"
    outcome = python(f"import subprocess, sys; subprocess.run({nap}, start_new_session=True)", 1)
    assert outcome.exceeded == "time" and not survivors(mark)


def test_memory_is_capped(python):
    limits = Limits(memory=200 * MIB)
    assert python(f"b'x' * (20 * {MIB})", limits=limits).status == 0
    outcome = python(f"b'x' * (400 * {MIB})", limits=limits)
    assert outcome.exceeded == "memory" or "MemoryError" in outcome.output


def test_memory_is_capped_over_all_processes(python):
    code = f"import os, time; os.fork(); os.fork(); held = b'x' * (100 * {MIB}); time.sleep(3)"
    assert python(code, limits=Limits(memory=200 * MIB)).exceeded == "memory"


def test_processes_are_capped(python):
    code = (
        "import subprocess as s; [p.wait() for p in [s.Popen(['sleep', '3']) for _ in range(40)]]"
    )
    outcome = python(code, limits=Limits(processes=16))
    assert outcome.exceeded == "processes" or "BlockingIOError" in outcome.output


def test_output_is_capped(python, folder):
    limits = Limits(printed=MIB, file_size=MIB)
    outcome = python("while True: print('x' * 999)", limits=limits)
    assert outcome.exceeded == "output" and 0 < len(outcome.output) <= 2**16
    assert (
        "File too large" in python(f"open('big', 'w').write('x' * 2 * {MIB})", limits=limits).output
    )
    assert (folder / "big").stat().st_size <= MIB


def test_a_job_answers_requests_after_the_thread_that_started_it_has_ended(sandbox, folder):
    started = []

    def start():
        started.append(sandbox.start(Job(("cat",), folder)))
        started[0].send("ready")
        started[0].wait(10, until="ready\n")

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    with started[0] as process:
        for word in ("one", "two"):
            process.send(f"{word}.")
            outcome = process.wait(10, until=".\n")
            assert (outcome.output, outcome.status) == (word, None)
    assert not process.running


def test_only_plain_files_are_collected(folder, tmp_path):
    (tmp_path / "private").write_text("mine")
    (folder / "link").symlink_to(tmp_path / "private")
    os.mkfifo(folder / "pipe")
    (folder / "long").write_text("12345")
    for name in ("link", "pipe", "long", "../private"):
        with pytest.raises(OSError):
            collect(folder, name, most=4)
