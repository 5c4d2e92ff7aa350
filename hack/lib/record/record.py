"""record.py SPARK_HOME VERSION FOLDER: prints what spark-submit sends for each file of flags, one line for each.

It listens in place of an API server, which would add defaults of its own. What is random gets a fixed stand-in.
"""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

RANDOM = [
    (r"spark-[0-9a-f]{32}", "APP_ID"),
    (r"(?<=-)[0-9a-f]{16}(?=-)", "UNIQUE"),
    (r"/var/data/spark-[0-9a-f-]{36}", "/var/data/spark-UUID"),
    (r"(?<=spark\.app\.submitTime=)\d+", "0"),
    (r"127\.0\.0\.1\\\\:\d+", "API_SERVER"),
    (r'(?<=")#Java properties.*?\\n#.*?\\n', ""),
]

submissions: list[list[dict[str, Any]]] = []


class Recorder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if sent["kind"] == "Pod":
            submissions.append([])
        submissions[-1].append(sent)
        answer = json.dumps({**sent, "metadata": {**sent["metadata"], "uid": "DRIVER_UID"}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_PATCH = do_POST

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    home, version, folder = sys.argv[1:]
    files = sorted(Path(folder).iterdir())
    server = ThreadingHTTPServer(("127.0.0.1", 0), Recorder)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{home}/jars/*"]
    program = [str(Path(__file__).with_name("Submit.java")), f"k8s://http://127.0.0.1:{server.server_port}"]
    # Spark would pass on this machine's Hadoop, Python and Kubernetes settings.
    env = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "KUBECONFIG": os.devnull, "SPARK_USER": "SUBMITTER"}
    ran = subprocess.run([*java, *program, *map(str, files)], env=env, capture_output=True, text=True, check=False)
    if ran.returncode or len(submissions) != len(files):
        sys.exit(f"spark-submit {version} made {len(submissions)} of {len(files)} drivers:\n{ran.stderr[-4000:]}")
    for file, objects in zip(files, submissions):
        line = json.dumps({"case": file.name, "spark": version, "objects": objects}, separators=(",", ":"))
        for pattern, stand_in in RANDOM:
            line = re.sub(pattern, stand_in, line)
        print(line)


if __name__ == "__main__":
    main()
