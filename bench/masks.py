"""Times the masks of structured output, with cold caches as each request starts with.

Usage: python3 -m bench.masks build/schema_driver CHECKPOINT
The checkpoint's vocabulary is grown to Llama 3's size with tokens joined from its own.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_SIZE = 128_256
_PROSE = "The quick brown fox, having read the whole report, jumped over 12 lazy dogs. " * 3
_PERSON = {"name": "Ada Lovelace", "age": 36, "born": "1815-12-10", "story": _PROSE}
_FIELDS = {
    "name": {"type": "string"},
    "age": {"type": "integer", "minimum": 0, "maximum": 150},
    "born": {"type": "string", "format": "date"},
    "story": {"type": "string"},
}
_CASES: dict[str, tuple[Any, Any]] = {
    "any object": ({"type": "object"}, {"people": [_PERSON] * 3}),
    "list of records": ({"items": {"properties": _FIELDS}}, [_PERSON] * 3),
    "maxLength": ({"maxLength": 250}, _PROSE),
    "pattern": ({"pattern": r"^[\w ,.]+$"}, _PROSE),
    "pattern and maxLength": ({"pattern": r"^[\w ,.]+$", "maxLength": 250}, _PROSE),
    "words and maxLength": ({"pattern": r"^[A-Z]\w*([,.]? \w+)*\. $", "maxLength": 250}, _PROSE),
    "counted pattern": ({"pattern": r"^[\w ,.]{1,250}$"}, _PROSE),
    "5,000 properties": (
        {"properties": {f"field_{n}": {"type": "string"} for n in range(5000)}},
        {f"field_{n}": "some text" for n in range(0, 5000, 250)},
    ),
    "100 patterns at once": (
        {"anyOf": [{"pattern": f"^[^{chr(0x100 + n)}]*$", "maxLength": 250} for n in range(100)]},
        _PROSE,
    ),
}


def _write_grown_tokenizer(checkpoint: Path, folder: Path) -> str:
    """Returns the text of a special token, to end answers with."""
    description = json.loads((checkpoint / "tokenizer.json").read_text())
    vocabulary = description["model"]["vocab"]
    texts = list(vocabulary)
    endings = [text for text in texts if text.isascii() and text.isalpha() and len(text) <= 3]
    chance = random.Random(1)
    while len(vocabulary) < _SIZE:
        vocabulary.setdefault(chance.choice(texts) + chance.choice(endings), len(vocabulary))
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return str(description["added_tokens"][0]["content"])


def main(driver: str, checkpoint: str) -> None:
    requests = "".join(
        json.dumps({"schema": schema, "timed": json.dumps(value, indent=2)}) + "\n"
        for schema, value in _CASES.values()
    )
    with tempfile.TemporaryDirectory() as folder:
        end = _write_grown_tokenizer(Path(checkpoint), Path(folder))
        command = [driver, folder, str(_SIZE), end]
        lines = subprocess.check_output(command, input=requests, text=True).splitlines()
    print("| Schema | Compile, ms | Median token, µs | Mean, µs | Worst, µs |")
    print("|---|---|---|---|---|")
    for name, result in zip(_CASES, map(json.loads, lines), strict=True):
        times = result["token_us"]
        figures = (statistics.median(times), statistics.mean(times), max(times))
        cells = " | ".join(f"{figure:,.0f}" for figure in figures)
        print(f"| {name} | {result['compile_us'] / 1000:.1f} | {cells} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
