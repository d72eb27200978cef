"""A benchmark report: each section's table in three formats, its plot, and one page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from viv.reporting import figures
from viv.reporting.findings import findings
from viv.reporting.pages import render
from viv.reporting.sections import Section, sections
from viv.reporting.sweeps import sweep_plot
from viv.reporting.tables import Table

ReadCurves = Callable[[str], figures.Series | None]


@dataclass(frozen=True)
class Part:
    """A section as the page shows it."""

    section: Section
    findings: str
    tables: list[Table]
    pictures: list[bytes]


def write_report(results: pd.DataFrame, read_curves: ReadCurves, folder: Path) -> Path:
    """Write everything into `folder`, and return the page."""
    files, parts, not_run = {}, [], []
    for section in sections(results):
        tables, (figure, pictures) = section.tables(), _figures(section, read_curves)
        for suffix in ("md", "tex"):
            text = render(f"tables.{suffix}", section=section, tables=tables)
            files[f"{section.name}.{suffix}"] = text.encode()
        files[f"{section.name}.csv"] = _frame(section, tables).to_csv(index=False).encode()
        if figure:
            files["figure3.png" if section.name == "table1" else f"{section.name}.png"] = figure
        if tables:
            shown = [table.as_run() for table in tables]
            parts.append(Part(section, findings(section), shown, pictures))
        else:
            not_run.append(section.title)
    files["index.html"] = render("benchmarks.html", parts=parts, not_run=not_run).encode()
    _replace(folder, files)
    return folder / "index.html"


def _figures(section: Section, read_curves: ReadCurves) -> tuple[bytes | None, list[bytes]]:
    """One for a file, and those for the page, which must also fit a phone."""
    if section.runs["mse_in"].isna().all():
        return None, []
    if section.is_sweep:
        return (figure := figures.png(sweep_plot(section))), [figure]
    panels = section.panels(read_curves)
    narrow = [figures.comparison({name: lines}, narrow=True) for name, lines in panels.items()]
    pictures = [figures.png(each, figures.SHARP) for each in narrow]
    return figures.png(figures.comparison(panels)) if panels else None, pictures


def _frame(section: Section, tables: list[Table]) -> pd.DataFrame:
    """A sweep's setting gets a column of its own."""
    if not tables:
        return pd.DataFrame({"metric": ["not run"], "generator": [""]})
    frame = pd.concat([table.frame() for table in tables])
    if section.is_sweep:
        values = section.runs.groupby(["row", "column"])["value"].first()
        cells = pd.MultiIndex.from_frame(frame[["generator", "backbone"]])
        frame.insert(3, section.topic, values.reindex(cells).to_numpy())
    return frame


def _replace(folder: Path, files: dict[str, bytes]) -> None:
    """Files that only the last report had are removed. No other file is touched."""
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / ".written"
    earlier = listing.read_text("utf-8").splitlines() if listing.exists() else []
    for name, content in files.items():
        (folder / name).write_bytes(content)
    for name in set(earlier) - files.keys():
        (folder / Path(name).name).unlink(missing_ok=True)
    listing.write_text("\n".join(files), "utf-8")
