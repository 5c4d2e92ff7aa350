"""Stands in for the REST API of every driver, so that inspection has answers to store while the faults go on."""

from __future__ import annotations

import json
import random
import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api import BROKEN, Json

UI_PORT = 4040


class DriverUi(ThreadingHTTPServer):
    """It has a loopback address of its own, so that pods can keep Spark's default port."""

    request_queue_size = 256

    def __init__(self) -> None:
        self.address = "127." + ".".join(str(random.randrange(1, 255)) for _ in range(3))
        super().__init__((self.address, UI_PORT), Answer)
        threading.Thread(target=self.serve_forever, daemon=True).start()


def executor(title: str, slots: int, tasks: int) -> Json:
    added = time.strftime("%Y-%m-%dT%H:%M:%S.000GMT", time.gmtime(time.time() - 60))
    counters = {"maxTasks": slots, "activeTasks": tasks, "totalTasks": tasks, "totalDuration": 0, "totalGCTime": 0}
    return {"id": title, "isActive": True, "addTime": added, **counters}


class Answer(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # The inspector keeps the first id that it is told, so each driver is busy or idle for good.
        lists = {
            "applications": [{"id": f"spark-{random.getrandbits(32)}"}],
            "allexecutors": [executor("driver", 0, 0), executor("1", 1, zlib.crc32(self.path.encode()) % 2)],
        }
        with suppress(*BROKEN):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(lists.get(self.path.rpartition("/")[2], [])).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
