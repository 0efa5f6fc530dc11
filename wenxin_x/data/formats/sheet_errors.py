"""Finds the cells of an .xlsx sheet that have no value to read. The library gives them as empty ones."""

import re
import warnings
import zipfile
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

from wenxin_x.data.formats.workbook_size import xml_blocks
from wenxin_x.errors import WenxinXWarning

_ERROR = rb"""(?=[^<>]*\bt=["']e["'])"""
# A formula whose result is an empty text has the type "str".
_UNSAVED = rb"""(?![^<>]*\bt=["']str["'])[^<>]*><f\b(?:[^<>]*/>|[^<>]*>[^<>]*</f>)(?:<v ?/>|<v></v>)?</c>"""
_LOST_CELL = re.compile(rb"""<c r=["']([A-Z]+\d+)["'](?:%b|%b)""" % (_ERROR, _UNSAVED))


def warn_of_lost_cells(path: Path, sheet: str) -> None:
    count, first = _lost_cells(path, sheet, path.stat().st_mtime_ns)
    if count:
        warnings.warn(
            f"{path}: cells with an error such as #N/A, or a formula with no saved result, are read as "
            f"empty: {count:,}, starting at {first}. Correct them, or open the workbook and save it again.",
            WenxinXWarning,
            stacklevel=1,  # one place, so that a file which is read often is reported once
        )


@lru_cache(maxsize=16)
def _lost_cells(path: Path, sheet: str, _changed: int) -> tuple[int, str]:
    count, first = 0, ""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(_part_of(sheet, archive)) as content:
            for block in xml_blocks(content):
                if cells := _LOST_CELL.findall(block):
                    count, first = count + len(cells), first or cells[0].decode()
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError):  # an .xls or an .ods
        pass
    return count, first


def _part_of(sheet: str, archive: zipfile.ZipFile) -> str:
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}"))
        for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    ids = {
        each.get("name"): value
        for each in book.iterfind("{*}sheets/*")
        for key, value in each.items()
        if key.endswith("}id")
    }
    target = {link.get("Id"): link.attrib["Target"] for link in links}[ids[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target}"
