"""The Docker back end: one container per job, from an image that is already on the machine."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.runners.sandbox.interface import Job
from calibrant.runners.sandbox.process import Process

IMAGE = "calibrant-sandbox"


def _create(api: Any, image: str, job: Job) -> str:
    from docker.types import LogConfig, Mount, Ulimit

    limits = job.limits
    host = api.create_host_config(
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        init=True,
        mounts=[
            Mount(str(path), str(path), type="bind", read_only=path != job.folder)
            for path in (job.folder, *job.inputs)
        ],
        tmpfs={"/tmp": f"exec,mode=1777,size={limits.memory // 4}"},
        mem_limit=limits.memory,
        memswap_limit=limits.memory,
        pids_limit=limits.processes,
        ulimits=[
            Ulimit(name="fsize", soft=limits.file_size, hard=limits.file_size),
            Ulimit(name="core", soft=0, hard=0),
        ],
        log_config=LogConfig(type="none"),
    )
    created = api.create_container(
        image,
        entrypoint=list(job.command),
        working_dir=str(job.folder),
        environment=job.whole_environment,
        user=f"{os.getuid()}:{os.getgid()}",
        stdin_open=True,
        labels=["calibrant"],
        use_config_proxy=False,  # Else the SDK passes on the host's proxies, with their passwords.
        host_config=host,
    )
    return str(created["Id"])


class _Container:
    """The SDK's errors are OSErrors."""

    def __init__(self, api: Any, image: str, job: Job) -> None:
        self._api, self._id = api, _create(api, image, job)
        try:
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            self._stream = api.attach_socket(self._id, streams)
            # Over a Unix socket the SDK returns a read-only file, around the socket itself.
            self._socket = getattr(self._stream, "_sock", self._stream)
            api.start(self._id)
        except BaseException:
            api.remove_container(self._id, v=True, force=True)
            raise

    def output(self) -> Iterator[bytes]:
        from docker.utils.socket import frames_iter

        with self._stream, suppress(OSError):
            yield from (data for _, data in frames_iter(self._stream, tty=False))

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close_input(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        with suppress(OSError):
            self._api.kill(self._id)

    def finish(self) -> tuple[int, str | None]:
        try:
            status = self._api.wait(self._id, timeout=None)["StatusCode"]
            starved = self._api.inspect_container(self._id)["State"]["OOMKilled"]
        finally:
            self._api.remove_container(self._id, v=True, force=True)
        return status, "memory" if starved else None


class Docker:
    """Talks to the engine that DOCKER_HOST names, and runs the image that CALIBRANT_IMAGE names."""

    name = "docker"
    python = "python3"

    def __init__(self) -> None:
        """Raises InputError unless the engine answers and has the image. It never pulls one."""
        import docker

        self._image = os.environ.get("CALIBRANT_IMAGE", IMAGE)
        try:
            self._api = docker.from_env().api
            self._api.inspect_image(self._image)
        except docker.errors.ImageNotFound as error:
            raise InputError(
                f"Docker has no image '{self._image}'. Build it: "
                f"docker build -t {self._image} {Path(__file__).parent}"
            ) from error
        except (docker.errors.DockerException, OSError) as error:
            raise InputError(f"No Docker engine answers: {error}") from error

    def start(self, job: Job) -> Process:
        try:
            return Process(_Container(self._api, self._image, job), job.limits.printed)
        except OSError as error:
            raise InputError(f"Docker cannot start '{job.command[0]}': {error}") from error
