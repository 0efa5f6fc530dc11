"""Tables of suspects as lists of mappings, saved the ways a spreadsheet saves them."""

import csv

import openpyxl


def read_csv(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def read_sheet(path):
    names, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(names, row, strict=True)) for row in rows]


def save(path, rows, *, encoding="utf-8-sig", delimiter=",", above=()):
    """Characters that the encoding lacks become question marks, as in Excel."""
    lines = [*above, list(rows[0]), *(list(row.values()) for row in rows)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(path)
    else:
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(lines)
    return path
