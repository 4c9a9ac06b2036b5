"""A stand-in for Docker's API. It records requests, and runs commands with no isolation."""

import json
import struct
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from urllib.parse import urlsplit


class Engine(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(path, Handler)
        self.requests, self.created = [], None
        self.has_image, self.can_start, self.starved = True, True, False
        self.started = threading.Event()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, body, status=200):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def feed(self, child):
        with suppress(OSError, ValueError), child.stdin:
            while data := self.connection.recv(4096):
                child.stdin.write(data)

    def attach(self):
        self.send_response(101)
        self.end_headers()
        self.close_connection = True
        if self.server.started.wait(10):
            child = self.server.child
            threading.Thread(target=self.feed, args=[child], daemon=True).start()
            with child.stdout:
                while data := child.stdout.read(4096):
                    self.wfile.write(struct.pack(">BxxxL", 1, len(data)) + data)

    def start(self):
        engine, created = self.server, self.server.created
        if not engine.can_start:
            return self.reply({"message": "executable file not found"}, 400)
        engine.child = subprocess.Popen(
            created["Entrypoint"],
            bufsize=0,
            cwd=created["WorkingDir"],
            env=dict(entry.split("=", 1) for entry in created["Env"]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        engine.started.set()
        return self.reply({})

    def serve(self):
        engine, path = self.server, urlsplit(self.path).path.removeprefix("/v1.44")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        engine.requests.append(f"{self.command} {path}")
        match path.split("/")[1:]:
            case ["version"]:
                self.reply({"ApiVersion": "1.44"})
            case ["images", _, "json"] if engine.has_image:
                self.reply({})
            case ["containers", "create"]:
                engine.created = json.loads(body)
                self.reply({"Id": "one"}, 201)
            case ["containers", "one", "attach"]:
                self.attach()
            case ["containers", "one", "start"]:
                self.start()
            case ["containers", "one", "kill"]:
                engine.child.kill()
                self.reply({})
            case ["containers", "one", "wait"]:
                status = engine.child.wait()
                self.reply({"StatusCode": status if status >= 0 else 128 - status})
            case ["containers", "one", "json"] | ["containers", "one"]:
                self.reply({"State": {"OOMKilled": engine.starved}})
            case _:
                self.reply({"message": "No such image"}, 404)

    do_GET = do_POST = do_DELETE = serve
