"""A result laid out for a terminal, a notebook or a page."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.console import Console
from rich.text import Text

from viv.estimators.base import NO_REHEARSAL
from viv.reporting.numbers import digits_to_tell, number, p_value, span
from viv.reporting.pages import render
from viv.results import conclusion

if TYPE_CHECKING:
    from viv.results.result import Result

WIDTH, LABEL_WIDTH = 96, 19
TITLES = {
    "estimates": "What follows from each assumption",
    "checks": "Checks",
    "set_aside": "Checks of other methods, which the verdict does not rest on",
    "details": "Data and settings",
}


class Summary(str):
    """Text that shows as itself in a terminal, and as a table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarize(result: Result) -> Summary:
    parts = _parts(result)
    sections = {
        "estimates": [line for each in parts["estimates"] for line in _estimate_lines(each)],
        "checks": [line for each in parts["checks"] for line in _check_lines(each)],
        "set_aside": [_brief_check(each) for each in parts["set_aside"] if not each["passed"]],
        "details": [_labelled(*each) for each in parts["details"].items()],
    }
    blocks = [
        *([_wrapped(text)] for text in [parts["headline"], *parts["paragraphs"]]),
        [_labelled(*each) for each in parts["figures"].items()],
        *([TITLES[name], *lines] for name, lines in sections.items() if lines),
    ]
    summary = Summary("\n\n".join("\n".join(lines) for lines in blocks))
    summary.html = render("result_body.html", result=result, **parts)
    return summary


def page(result: Result) -> str:
    from viv.results import plots  # matplotlib is slow to import, and a summary needs none

    robustness, answer = result.robustness, result.verdict == "supported"
    return render(
        "result.html",
        result=result,
        **_parts(result),
        dose=plots.dose_plot(result.dose_response),
        sensitivity=plots.sensitivity_plot(result.sensitivity, result.effect if answer else None),
        contour=robustness and plots.contour_plot(robustness),
    )


def _parts(result: Result) -> dict[str, Any]:
    """What the text and the page share. Without an answer, every method's checks are reasons."""
    checks = result.checks
    own = (checks["method"] == result.method) | (result.method == "none")
    return {
        "titles": TITLES,
        "headline": conclusion.headline(result),
        "paragraphs": conclusion.paragraphs(result),
        "figures": _figures(result),
        "estimates": list(map(_estimate, result.estimates.itertuples())),
        "checks": list(map(_check, checks[own].to_dict("records"))),
        "set_aside": list(map(_check, checks[~own].to_dict("records"))),
        "details": _details(result),
    }


def _figures(result: Result) -> dict[str, str]:
    """Only a supported number is called an effect."""
    figures = {"Verdict": f"{result.verdict.upper()}: {conclusion.VERDICTS[result.verdict]}"}
    if np.isfinite(result.effect):
        label = {"supported": "Effect", "unverified": "Fitted slope"}.get(
            result.verdict, "Estimate"
        )
        value = number(result.effect, digits_to_tell(*result.interval, 4))
        figures[label] = f"{value} per unit of {result.roles.treatment}, by {result.method}"
        figures["95% interval"] = span(*result.interval)
    if result.roles.instruments:
        figures["Standard error"] = number(result.standard_error)
    return figures | {"Association": f"{number(result.naive_effect)}, by least squares (OLS)"}


def _details(result: Result) -> dict[str, str]:
    roles = result.roles
    dropped = [f"{count:,} dropped for {why}" for why, count in result.dropped_rows.items()]
    lists = {
        "Rows": [f"{result.rows_used:,} used", *(dropped or ["0 dropped"])],
        "Outcome": [roles.outcome],
        "Treatment": [roles.treatment],
        "Instruments": roles.instruments,
        "Covariates": [name for name in roles.covariates if name not in result.absorbed],
        "Fixed effects": [f"{name} ({count:,})" for name, count in result.absorbed.items()],
        "Weights": [roles.weights] if roles.weights else [],
        "Errors": [f"clustered by {' and '.join(roles.cluster)}"] if roles.cluster else [],
        "Weak-IV set": [" or ".join(span(*each) for each in result.robust_set) or "empty"]
        if roles.instruments
        else [],
        "Read as": _readings(result.columns),
        "Gaps": [
            f"{row.column} ({row.missing:,})" for row in result.columns.itertuples() if row.missing
        ],
        "Left out": [f"{name} ({why})" for name, why in result.dropped_columns.items()],
    }
    return {label: ", ".join(names) for label, names in lists.items() if names} | result.origin


def _readings(columns: pd.DataFrame) -> list[str]:
    by_kind = columns.groupby("read_as", sort=False)["column"]
    return [f"{kind} ({', '.join(names)})" for kind, names in by_kind]


def _estimate(row: Any) -> dict[str, str]:
    value = number(row.effect, digits_to_tell(row.low, row.high, 4))
    return {
        "method": row.method,
        "figures": f"{value} ({span(row.low, row.high)})" if value else "no figure",
        "status": row.status if row.status == "supported" else f"{row.status}, so not an answer",
        "assumes": row.assumes,
    }


def _check(check: dict[str, Any]) -> dict[str, Any]:
    """With its figures and its threshold as one text. One that could not be made is no pass."""
    found = {"statistic": number(check["statistic"], 3), "p-value": p_value(check["p_value"])}
    figures = ", ".join(f"{name} {text}" for name, text in found.items() if text)
    if check["meaning"] == NO_REHEARSAL:
        return check | {"made": False, "figures": ""}
    needs = check["threshold"] and f"needs {check['threshold']}"
    return check | {"made": True, "figures": "; ".join(filter(None, [figures, needs]))}


def _estimate_lines(estimate: dict[str, str]) -> list[str]:
    lines = [_labelled(estimate["method"], f"{estimate['figures']}: {estimate['status']}")]
    return lines + [_labelled("", f"Assumes: {estimate['assumes']}")] * bool(estimate["assumes"])


def _check_lines(check: dict[str, Any]) -> list[str]:
    title = f"{check['method']}: {check['check']} ({check['figures']})".removesuffix(" ()")
    mark = ("pass" if check["passed"] else "FAIL") if check["made"] else "n/a "
    return [_wrapped(title, f"  {mark}  "), _wrapped(check["meaning"], " " * 8)]


def _brief_check(check: dict[str, Any]) -> str:
    return _labelled(check["method"], f"Not met: {check['check']}. {check['meaning']}")


def _labelled(label: str, value: str) -> str:
    return _wrapped(value, f"  {label} ".ljust(LABEL_WIDTH))


def _wrapped(text: str, start: str = "") -> str:
    """By the width that the characters have on screen, which is double in some scripts."""
    lines = Text(text).wrap(Console(), WIDTH - len(start), overflow="fold")
    return start + f"\n{' ' * len(start)}".join(line.plain.rstrip() for line in lines)
