"""Writes the C file that defines gw_assets: embed.py OUTPUT FILE..."""

import sys
from pathlib import Path

TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

lines = ['#include "monitor/web/assets.h"', "const struct gw_asset gw_assets[] = {"]
for path in map(Path, sys.argv[2:]):
    content = path.read_bytes()
    address = "/" if path.name == "index.html" else f"/{path.name}"
    array = f"(const unsigned char[]){{ {','.join(map(str, content))} }}"
    lines.append(f'{{ "{address}", "{TYPES[path.suffix]}; charset=utf-8", {array}, {len(content)} }},')
Path(sys.argv[1]).write_text("\n".join([*lines, "{ 0 } };", ""]))
