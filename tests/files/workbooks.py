"""Writes small workbooks. A sheet is a list of rows, and None is an empty cell."""

import zipfile
from xml.sax.saxutils import escape

import xlsxwriter


def xlsx(path, hidden=(), **sheets):
    with xlsxwriter.Workbook(path, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    (sheet.write_string if isinstance(cell, str) else sheet.write)(row, column, cell)
            if name in hidden:
                sheet.hide()
    return path


def ods_cell(cell):
    if cell is None:
        return "<table:table-cell/>"
    kind = 'office:value-type="string"' if isinstance(cell, str) else 'office:value-type="float"'
    value = "" if isinstance(cell, str) else f' office:value="{cell}"'
    return f"<table:table-cell {kind}{value}><text:p>{escape(str(cell))}</text:p></table:table-cell>"


def ods(path, **sheets):
    """A row may also be given as its XML."""
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            row
            if isinstance(row, str)
            else f"<table:table-row>{''.join(map(ods_cell, row))}</table:table-row>"
            for row in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    return path
