"""Cluster DNS for the test node: dns.py ADDRESS API_URL CA_FILE TOKEN_FILE

SERVICE.NAMESPACE.svc resolves to the Service's endpoints, because no kube-proxy serves its cluster address.
No other name exists, and nothing is forwarded.
"""

import json
import re
import socket
import socketserver
import ssl
import struct
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

SERVICE_NAME = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?:\.cluster\.local)?")
HEADER_SIZE = 12
AUTHORITATIVE_REPLY = 0x8580
NO_SUCH_NAME = 3
TYPE_A = CLASS_IN = 1
NAME_IN_QUESTION = 0xC000 | HEADER_SIZE
TTL_SECONDS = 1


@dataclass
class Cluster:
    url: str
    tls: ssl.SSLContext
    token: str

    def resolve(self, name: str) -> list[str]:
        if not (match := SERVICE_NAME.fullmatch(name)):
            return []
        service, namespace = match.groups()
        request = urllib.request.Request(
            f"{self.url}/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
            f"?labelSelector=kubernetes.io/service-name%3D{service}",
            headers={"Authorization": f"Bearer {self.token}"},
        )
        with urllib.request.urlopen(request, timeout=5, context=self.tls) as response:
            slices = json.load(response)["items"]
        endpoints = [endpoint for item in slices for endpoint in item.get("endpoints") or []]
        # An executor may ask before the kubelet has reported its driver ready.
        ready = [endpoint for endpoint in endpoints if endpoint["conditions"].get("ready")]
        return [endpoint["addresses"][0] for endpoint in ready or endpoints]


def parse_question(query: bytes) -> tuple[str, int, bytes]:
    """Returns the name and record type asked for, and the question's bytes."""
    labels = []
    offset = HEADER_SIZE
    while length := query[offset]:
        labels.append(query[offset + 1 : offset + 1 + length].decode().lower())
        offset += 1 + length
    (record_type,) = struct.unpack_from("!H", query, offset + 1)
    return ".".join(labels), record_type, query[HEADER_SIZE : offset + 5]


def reply(query: bytes, cluster: Cluster) -> bytes:
    name, record_type, question = parse_question(query)
    addresses = cluster.resolve(name)
    flags = AUTHORITATIVE_REPLY | (0 if addresses else NO_SUCH_NAME)
    answers = [
        struct.pack("!HHHIH4s", NAME_IN_QUESTION, TYPE_A, CLASS_IN, TTL_SECONDS, 4, socket.inet_aton(address))
        for address in addresses
        if record_type == TYPE_A
    ]
    return query[:2] + struct.pack("!5H", flags, 1, len(answers), 0, 0) + question + b"".join(answers)


def main() -> None:
    address, url, ca_file, token_file = sys.argv[1:]
    cluster = Cluster(url, ssl.create_default_context(cafile=ca_file), Path(token_file).read_text().strip())

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            query, connection = self.request
            connection.sendto(reply(query, cluster), self.client_address)

    # It logs a failed query and carries on; the resolver then asks again.
    socketserver.ThreadingUDPServer((address, 53), Handler).serve_forever()


if __name__ == "__main__":
    main()
