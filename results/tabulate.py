"""Rewrite the tables of docs/reproduction.md from the results in this folder."""

from __future__ import annotations

import json
from pathlib import Path

from hybridsnn.reproduce import EXPERIMENTS
from hybridsnn.reproduce.results import Row, markdown

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "reproduction.md"
MARK = "<!-- The rest is written by results/tabulate.py. -->\n"


def section(name: str) -> str:
    entry, path = EXPERIMENTS[name], FOLDER / f"{name}.json"
    covers = ", ".join(label.replace("-", " ").capitalize() for label in entry.covers)
    parts = [f"## `{name}`" + (f" ({covers})" if covers else "")]
    if not path.exists():
        return "\n\n".join([*parts, f"{entry.summary} Not measured at full size."])
    saved = json.loads(path.read_bytes())
    parts += [
        f"{entry.summary} {saved['note']}".strip(),
        markdown([Row(**r) for r in saved["rows"]]),
    ]
    if path.with_suffix(".png").exists():
        parts.append(f"![{entry.summary}](../results/{name}.png)")
    return "\n\n".join([*parts, f"`{saved['command']}` on {saved['machine']}."])


def page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").split(MARK)[0]
    return introduction + MARK + "".join(f"\n{section(name)}\n" for name in EXPERIMENTS)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
