"""Rows as a Markdown table."""

from bench.rows.row import Figure, Row, Target


def _figure_cell(figure: Figure | None) -> str:
    if figure is None:
        return ""
    value = f"{figure.value:,.0f}" if figure.value >= 1000 else f"{figure.value:.4g}"
    return value + (f" (`{figure.setting}`)" if figure.setting else "")


def _target_cells(target: Target) -> list[str]:
    return [target.wanted, target.measured, "met" if target.met else "**missed**"]


def markdown_table(rows: list[Row]) -> str:
    programs = list(dict.fromkeys(program for row in rows for program in row.figures))
    header = ["Work", "Unit", *programs, "Target", "Measured", "Result"]
    lines = [header, ["---"] * len(header)]
    for row in rows:
        cells = [row.work, row.unit, *(_figure_cell(row.figures.get(name)) for name in programs)]
        for verdict in [_target_cells(target) for target in row.targets] or [["", "", ""]]:
            lines.append(cells + verdict)
            # A further target goes on a line of its own, under the same figures.
            cells = [""] * len(cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
