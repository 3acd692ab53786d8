"""Holds the includes of the C source to the table of folders in docs/internals.md.

A folder may include those of the rows above it, and no other of its own row. No folders may include each other in a
circle, which also covers the subfolders that the table leaves out. Nor may two files define one struct.
"""

import graphlib
import re
import sys
from collections import defaultdict
from pathlib import Path

TOPS = ("core", "transport", "fsm", "monitor")


def read_rows(page: str) -> dict[str, int]:
    rows = re.findall(r"^\| (\d+) \| (`.*?) \|", page, re.MULTILINE)
    return {folder: int(row) for row, cell in rows for folder in re.findall(r"`([\w/]+/)`", cell)}


def faults(root: Path) -> list[str]:
    rows = read_rows((root / "docs/internals.md").read_text())
    found = [f"docs/internals.md: there is no folder {folder}" for folder in rows if not (root / folder).is_dir()]
    uses: dict[str, set[str]] = defaultdict(set)
    header_of_tag: dict[str, Path] = {}
    for path in sorted(path.relative_to(root) for top in TOPS for path in (root / top).rglob("*.[ch]")):
        own = next((folder for folder in rows if str(path).startswith(folder)), None)
        if own is None:
            found.append(f"{path}: its folder is not in the table of docs/internals.md")
            continue
        text = (root / path).read_text()
        for tag in re.findall(r"^struct (gw_\w+) \{", text, re.MULTILINE):
            if header_of_tag.setdefault(tag, path) != path:
                found.append(f"{path}: struct {tag} is also defined in {header_of_tag[tag]}")
        for header in re.findall(r'^\s*#\s*include "(.*)"', text, re.MULTILINE):
            other = next((folder for folder in rows if header.startswith(folder)), None)
            if other is None or ".." in header:
                found.append(f'{path}: "{header}" must be a path from the top, into a folder of the table')
            elif other != own and rows[other] >= rows[own]:
                found.append(f'{path}: row {rows[own]} cannot include "{header}", of row {rows[other]}')
            elif Path(header).parent != path.parent:
                uses[str(path.parent)].add(str(Path(header).parent))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        found.append("these folders include each other in a circle: " + ", ".join(error.args[1]))
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[2])) or 0)
