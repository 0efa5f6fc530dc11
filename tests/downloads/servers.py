"""One loopback server that answers as a file store, Hugging Face's hub and ModelScope do, with faults."""

import base64
import hashlib
import json
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

COMMIT = "0123456789" * 4


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Site(ThreadingHTTPServer):
    """`faults[path]` lists what goes wrong with its next requests: a status, or a name from `Handler`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.headers, self.faults = {}, defaultdict(dict), defaultdict(list)
        self.repositories, self.requests = [], []

    def put(self, path, content):
        self.files[path] = content
        return self.url + path

    def mirror(self, url, content):
        """Serve what the real `url` has, where WENXIN_X_MIRROR looks for it."""
        self.put(path := url.removeprefix("https:/"), content)
        return path

    def on_hub(self, model, files):
        self.repositories.append(model)
        for name, content in files.items():
            self.put(f"/{model}/resolve/main/{name}", content)
            self.put(f"/{model}/resolve/{COMMIT}/{name}", content)
        listed = [{"type": "file", "path": name, "size": len(files[name]), "oid": COMMIT} for name in files]
        self.put(f"/api/models/{model}/tree/main", json.dumps(listed).encode())

    def on_modelscope(self, model, files):
        """Return the path of the listing."""
        listed = [{"Path": "images", "Type": "tree", "Sha256": "", "Size": 0}]
        for name, content in files.items():
            listed.append({"Path": name, "Type": "blob", "Sha256": sha256(content), "Size": len(content)})
            query = urlencode({"Revision": "master", "FilePath": name})
            self.put(f"/api/v1/models/{model}/repo?{query}", content)
        reply = {"Code": 200, "Success": True, "Message": "success", "Data": {"Files": listed}}
        path = f"/api/v1/models/{model}/repo/files?Revision=master&Recursive=true"
        self.put(path, json.dumps(reply).encode())
        return path

    def ranges(self, path):
        """The Range header of each GET."""
        return [asked for method, each, asked in self.requests if (method, each) == ("GET", path)]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        site, asked = self.server, self.headers.get("Range")
        site.requests.append((self.command, self.path, asked))
        path = self.path if self.path in site.files else self.path.partition("?")[0]
        fault = site.faults[path].pop(0) if site.faults[path] else None
        if path not in site.files:
            known = any(f"/{model}/" in path for model in site.repositories)
            return self.reply(404, {"X-Error-Code": "EntryNotFound" if known else "RepoNotFound"})
        if isinstance(fault, int):
            return self.reply(fault, {})
        content = site.files[path]
        md5 = hashlib.md5(content)
        headers = {"ETag": f'"{md5.hexdigest()}"', "Content-MD5": base64.b64encode(md5.digest()).decode()}
        headers |= site.headers[path]
        if fault in ("garble", "garble and drop"):
            content = content[::-1]
        drop = fault in ("drop", "garble and drop")
        if not asked or fault == "whole" or self.headers.get("If-Range", headers["ETag"]) != headers["ETag"]:
            return self.reply(200, headers, content, drop)
        start = int(asked.removeprefix("bytes=").removesuffix("-")) - (fault == "misplace")
        if start >= len(content):
            return self.reply(416, {"Content-Range": f"bytes */{len(content)}"})
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return self.reply(206, headers, content[start:], drop)

    def reply(self, status, headers, body=b"", drop=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if drop else body)
