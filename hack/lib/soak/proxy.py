"""Stands between the replicas and the API server, on loopback. It injects errors, and shows replies to the witness."""

from __future__ import annotations

import http.client
import json
import random
import re
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api import BROKEN, Endpoint
from .witness import Witness

DROP = "dropped reply"
THROTTLE = "429"
FAIL = "500"
# A 500 does not say that the write was not made.
FAIL_LATE = "500 after the write"
EXPIRED = "410"
GARBLED = "410 turned into 500"
FORWARDED_HEADERS = ("Authorization", "Accept", "Content-Type", "User-Agent")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, upstream: Endpoint, witness: Witness, seed: int) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream, self.witness = upstream, witness
        self.injected: Counter[str] = Counter()
        # Paths that can be read but never patched.
        self.jammed: set[str] = set()
        self.watches: set[socket.socket] = set()
        self.watches_flow = threading.Event()
        self.watches_flow.set()
        self._shares: dict[str, float] = {}
        self._random = random.Random(seed)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextmanager
    def injecting(self, trouble: str, share: float) -> Iterator[None]:
        self._shares[trouble] = share
        yield
        self._shares[trouble] = 0

    @contextmanager
    def without_watches(self) -> Iterator[None]:
        """Cuts every watch, and keeps new ones waiting."""
        self.watches_flow.clear()
        for watch in self.watches.copy():
            with suppress(OSError):
                watch.shutdown(socket.SHUT_RDWR)
        try:
            yield
        finally:
            self.watches_flow.set()

    def draw_trouble(self) -> str | None:
        for trouble, share in self._shares.copy().items():
            if self._random.random() < share:
                self.injected[trouble] += 1
                return trouble
        return None


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        self.upstream = self.server.upstream.connect(timeout=None)
        # Whichever side broke, the other sees its connection close.
        with suppress(*BROKEN):
            super().handle()
        self.upstream.close()

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        trouble = self.server.draw_trouble()
        if trouble == THROTTLE:
            return self.refuse(429, "TooManyRequests")
        if trouble == FAIL or (self.command == "PATCH" and self.path.partition("?")[0] in self.server.jammed):
            return self.refuse(500, "InternalError")
        watching = "watch=true" in self.path
        if watching:
            self.server.watches_flow.wait()
        headers = {key: self.headers[key] for key in FORWARDED_HEADERS if key in self.headers}
        self.upstream.request(self.command, self.path, body or None, headers)
        response = self.upstream.getresponse()
        if watching and response.status == 200:
            self.close_connection = True
            return None if trouble else self.stream(response)
        reply = response.read()
        if self.command != "GET" and response.status < 300 and "dryRun" not in self.path:
            self.server.witness.saw(json.loads(reply), dropped=self.command == "DELETE")
        if trouble == DROP:
            self.close_connection = True
        elif trouble == FAIL_LATE:
            self.refuse(500, "InternalError")
        else:
            self.answer(response.status, reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def stream(self, response: http.client.HTTPResponse) -> None:
        # A watch from the very edge of a compaction gets a 500 in place of the 410, however often it is repeated.
        # That is too rare to wait for, so here every odd version does.
        garbled = re.search(r"resourceVersion=\d*[13579]\b", self.path)
        self.server.watches.add(self.connection)
        try:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n")
            while chunk := response.read1(1 << 16):
                self.server.injected[GARBLED if garbled else EXPIRED] += b'"code":410' in chunk
                if garbled:
                    chunk = chunk.replace(b'"code":410', b'"code":500')
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            self.server.watches.discard(self.connection)

    def refuse(self, code: int, reason: str) -> None:
        status = {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected fault"}
        self.answer(code, json.dumps(status).encode())

    def answer(self, code: int, body: bytes) -> None:
        head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % (code, len(body))
        self.wfile.write(head + body)
