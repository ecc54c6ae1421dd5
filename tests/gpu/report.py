"""The results' folder. It is complete after every check, in case the run is cut off."""

import json
from pathlib import Path

from stage import Result


class Report:
    def __init__(self, folder: Path, device: str):
        self.folder, self.device = folder, device
        self.results: list[Result] = []
        folder.mkdir(parents=True, exist_ok=True)
        # An earlier run's files must not pass for this one's.
        for pattern in ("checks.log", "bench-*.md", "bench-*.json"):
            for file in folder.glob(pattern):
                file.unlink()

    def count(self, outcome: str) -> int:
        return sum(result.outcome == outcome for result in self.results)

    def totals(self) -> str:
        return ", ".join(f"{self.count(word)} {word}" for word in ("passed", "failed", "skipped"))

    def tables(self) -> list[str]:
        return [file.read_text() for file in sorted(self.folder.glob("bench-*.md"))]

    def add(self, result: Result) -> None:
        self.results.append(result)
        line = f"{result.name:32}{result.outcome:8}{result.seconds:6.1f} s  {result.reason}".strip()
        print(line)
        with (self.folder / "checks.log").open("a") as log:
            log.write(f"##### {line}\n{result.log}\n")
        self._write_summaries()

    def _write_summaries(self) -> None:
        keys = ("name", "outcome", "seconds", "reason")
        checks = [{key: getattr(result, key) for key in keys} for result in self.results]
        # Where Troupe does without the library, every check still passes.
        lines = {line for result in self.results for line in result.log.splitlines()}
        notes = sorted({line[line.find("cuBLASLt") :] for line in lines if "cuBLASLt" in line})
        summary = {"device": self.device, "checks": checks, "notes": notes}
        (self.folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")

        rows = [keys, ["---"] * len(keys), *(check.values() for check in checks)]
        table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
        parts = [f"# Troupe on {self.device}\n", table, *(f"- {note}\n" for note in notes)]
        text = "\n".join([*parts, *self.tables(), self.totals()])
        (self.folder / "summary.md").write_text(text + "\n")
