import socket
import threading

import pytest
from huggingface_hub import constants

from tests.downloads.servers import Site
from wenxin_x._support import transfer


@pytest.fixture
def point_hub_at(monkeypatch):
    """The hub's client reads HF_ENDPOINT on import, so in this process its constants are set as well."""

    def point(url):
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    return point


@pytest.fixture(autouse=True)
def site(monkeypatch, tmp_path, point_hub_at):
    """Every service is this server, and a test that looks up any other host fails."""
    elsewhere, look_up = [], socket.getaddrinfo

    def only_loopback(host, *arguments, **keywords):
        if host != "127.0.0.1":
            elsewhere.append(host)
            raise socket.gaierror(f"a test tried to reach {host}")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr(transfer, "_PAUSES_SECONDS", (0, 0))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf/hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for name, value in {"HF_HOME": tmp_path / "hf", "HF_HUB_DISABLE_TELEMETRY": 1, "no_proxy": "*"}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_hub_at(server.url)
        monkeypatch.setenv("WENXIN_X_MIRROR", server.url)
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", server.url)
        yield server
        server.shutdown()
    assert elsewhere == []


@pytest.fixture
def dead_end():
    """An address of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
