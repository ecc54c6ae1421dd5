"""Checks the direction of #include lines in the C++ files given, named from the repository root."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# A folder may include itself and those before it.
LAYERS = ("kernels", "models", "engine", "messages", "actors", "apps", "bench", "tests")
MAY_USE_CAF = ("actors", "tests")
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def objection(folder: str, header: str) -> str | None:
    """Why a file in `folder` may not include `header`, if it may not."""
    parts = PurePosixPath(header).parts
    if ".." in parts:
        return "name it from the repository root"
    if parts[0] == "caf" and folder not in MAY_USE_CAF:
        return "only actors/ and tests/ may use CAF"
    if parts[0] in LAYERS[LAYERS.index(folder) + 1 :]:
        return f"{folder}/ may not include {parts[0]}/"
    return None


def violations(path: Path) -> Iterator[str]:
    folder = path.parts[0]
    if folder not in LAYERS:
        yield f"{path}: C++ belongs in one of {', '.join(LAYERS)}"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if (match := INCLUDE.match(line)) and (reason := objection(folder, match[1])):
            yield f"{path}:{number}: {match[1]}: {reason}"


if __name__ == "__main__":
    found = [violation for name in sys.argv[1:] for violation in violations(Path(name))]
    sys.exit("\n".join(found) or 0)
