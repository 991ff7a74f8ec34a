"""The cells of a sheet that have no value to read. Fastexcel gives them as empty, so they are sought in the XML."""

import html
import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

# A cell's attributes, formula and value.
_CELL = re.compile(
    rb"""<(?:\w+:)?c\s([^<>]*[^<>/])>\s*(<(?:\w+:)?f[\s>/][^<]*(?:</(?:\w+:)?f>)?)?\s*(?:<(?:\w+:)?v>([^<]+))?"""
)
_PLACE = re.compile(rb"""\br=["']([A-Z]+)([0-9]+)""")
_TYPE = re.compile(rb"""\bt=["'](\w+)""")
_ANY_SUSPECT = re.compile(rb"""t=["']e["']|[<:]f[\s>/]""")


def unreadable_cells(workbook: bytes, sheet: int) -> Iterator[tuple[int | None, str]]:
    """Each with its row, if the file states one, and what is wrong."""
    archive = zipfile.ZipFile(io.BytesIO(workbook))
    if not _ANY_SUSPECT.search(xml := archive.read(_member_of(archive, sheet))):
        return
    for match in _CELL.finditer(xml):
        attributes, formula, value = match.groups()
        kind = found[1] if (found := _TYPE.search(attributes)) else b"n"
        if kind == b"e":
            fault = f"holds the error {html.unescape((value or b'').decode()):.20}. Mend it, or clear it."
        elif formula and not value and kind == b"n":
            fault = "has a formula with no result. Open the workbook in a spreadsheet program, and save it."
        else:
            continue
        place = _PLACE.search(attributes)
        yield (int(place[2]), f"{(place[1] + place[2]).decode()} {fault}") if place else (None, f"a cell {fault}")


def _member_of(archive: zipfile.ZipFile, sheet: int) -> str:
    listed = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall("{*}sheets/{*}sheet")[sheet]
    wanted = [value for name, value in listed.items() if name.endswith("}id")]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[wanted[0]]
    name = target[1:] if target.startswith("/") else f"xl/{target}"
    return {member.lower(): member for member in archive.namelist()}[name.lower()]
