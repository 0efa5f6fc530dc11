"""A public model's files on ModelScope, which lists each with its SHA-256."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlencode

from datasets_cache.publishing import publish
from wenxin_x._support.transfer import Address, TransferError, download, downloads_folder
from wenxin_x.errors import ConfigError

PREFIX = "modelscope:"
_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_LISTING = ".listing"  # the server's own reply, kept so that later runs need no network


def folder_of(model: str) -> Path:
    repository = model.removeprefix(PREFIX)
    if not _ID.fullmatch(repository):
        raise ConfigError(
            f"Unknown model {model!r}: that is not an id on ModelScope.\nFix: write {PREFIX}OWNER/NAME."
        )
    return downloads_folder() / "modelscope" / repository


def checksums(model: str) -> dict[str, str]:
    """Return the model's files, each with its SHA-256."""
    listing = folder_of(model) / _LISTING

    def keep(reply: Path, _: Address) -> None:
        _files_in(reply)
        publish(reply, listing)

    download([Address(_url(model, "/files", Recursive="true"))], listing, keep)
    try:
        return _files_in(listing)
    except ValueError as error:
        listing.unlink(missing_ok=True)  # damaged since; the next try fetches it again
        raise TransferError(f"{listing}: {error}") from error


def find_file(model: str, filename: str) -> Path | None:
    if (checksum := checksums(model).get(filename)) is None:
        return None
    folder = folder_of(model)
    try:
        return download([Address(_url(model, "", FilePath=filename), checksum)], folder / filename)
    except TransferError as error:
        raise TransferError(f"{error}. If the model has changed there, delete {folder}") from error


def _url(model: str, path: str, **query: str) -> str:
    # The two variables are those of ModelScope's own client.
    server = os.environ.get("MODELSCOPE_ENDPOINT") or os.environ.get("MODELSCOPE_DOMAIN") or "modelscope.cn"
    server = server.rstrip("/") if "://" in server else f"https://{server.rstrip('/')}"
    repository = model.removeprefix(PREFIX)
    return f"{server}/api/v1/models/{repository}/repo{path}?{urlencode({'Revision': 'master', **query})}"


def _files_in(reply: Path) -> dict[str, str]:
    try:
        content = json.loads(reply.read_bytes())
        refusal = None if content.get("Success", True) else content.get("Message") or "it gave no reason"
        listed = [] if refusal else [each for each in content["Data"]["Files"] if each["Type"] != "tree"]
        files = {str(each["Path"]): str(each["Sha256"]) for each in listed}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("the reply is not a list of files") from error
    if refusal:
        raise ValueError(f"ModelScope refused: {refusal}")
    for path, checksum in files.items():
        if {"", ".", ".."} & {*path.split("/")}:
            raise ValueError(f"it lists {path!r}, which would land outside its folder")
        if not re.fullmatch(r"[0-9a-fA-F]{64}", checksum):
            raise ValueError(f"it lists {path!r} with no SHA-256")
    return files
