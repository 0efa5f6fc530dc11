"""What serving_speed.py and serving_soak.py share: a server's process, and a client on loopback."""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

CLIENTS = 16


class Connection:
    """As little HTTP as will do, because the clients share the server's cores."""

    def __init__(self, port):
        self._port = port

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def send(self, body, *, line="POST /predict", length=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self._writer.write(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
        await self._writer.drain()

    async def ask(self, body, **how):
        await self.send(body, **how)
        head = await self._reader.readuntil(b"\r\n\r\n")
        return int(head[9:12]), await self._reader.readexactly(
            int(re.search(rb"content-length: (\d+)", head)[1])
        )


async def get(port, path):
    async with Connection(port) as connection:
        return await connection.ask(b"", line=f"GET {path}")


async def metric(port, name):
    return float(re.search(rf"^{name} (.*)", (await get(port, "/metrics"))[1].decode(), re.MULTILINE)[1])


@contextmanager
def server(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, *map(str, arguments), "--port", str(port)], stdout=sys.stderr
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError):
                    if asyncio.run(get(port, "/health"))[0] == 200:
                        break
                time.sleep(0.2)
            else:
                sys.exit(f"The server ended with status {process.returncode} before it was ready.")
            yield port
        finally:
            process.terminate()
