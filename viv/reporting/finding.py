"""A finding in words, for a terminal, a notebook or a page."""

import textwrap

import numpy as np

from viv.inference.finding import Finding
from viv.reporting.pages import render

WIDTH = 96


class Summary(str):
    """Text that shows as itself in a terminal, and as a table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarize(finding: Finding) -> Summary:
    facts, checks = _facts(finding), finding.checks.to_dict("records")
    lines = [
        f"Effect of {finding.roles.treatment} on {finding.roles.outcome}: "
        f"{finding.verdict.upper()}",
        "",
    ]
    lines += [
        textwrap.fill(value, WIDTH, initial_indent=f"  {label:<17}", subsequent_indent=" " * 19)
        for label, value in facts.items()
    ]
    lines += ["", textwrap.fill(finding.explanation, WIDTH), ""]
    for check in checks:
        lines.append(
            f"{'pass' if check['passed'] else 'FAIL'}  {check['method']}: {check['check']} "
            f"(statistic {check['statistic']:.3g}, p = {check['p_value']:.2g})"
        )
        lines.append(textwrap.indent(textwrap.fill(check["meaning"], WIDTH - 6), " " * 6))
    summary = Summary("\n".join(lines).rstrip())
    summary.html = render("result_body.html", result=finding, facts=facts, checks=checks)
    return summary


def page(finding: Finding) -> str:
    from viv.reporting import figures  # matplotlib is slow to import, and a summary needs none

    roles = finding.roles
    return render(
        "result.html",
        result=finding,
        facts=_facts(finding),
        checks=finding.checks.to_dict("records"),
        dose=figures.dose_plot(finding.dose_response, roles.treatment, roles.outcome),
        sensitivity=figures.sensitivity_plot(finding.sensitivity, finding.effect, roles.treatment),
    )


def _facts(finding: Finding) -> dict[str, str]:
    roles, facts = finding.roles, {"Effect": "none given"}
    if np.isfinite(finding.effect):
        facts = {
            "Effect": f"{finding.effect:.4g} per unit of {roles.treatment}",
            "95% interval": _span(finding.interval),
        }
    if roles.instruments:
        facts["Standard error"] = f"{finding.standard_error:.4g}" + (
            f", clustered by {roles.cluster}" if roles.cluster else ""
        )
        facts["Weak-IV set"] = " or ".join(map(_span, finding.robust_set)) or "empty"
    facts["Naive effect"] = (
        f"{finding.naive_effect:.4g} ({'OLS' if roles.instruments else 'no instrument'})"
    )
    facts["Method"] = finding.method
    facts |= {
        label: ", ".join(names)
        for label, names in (("Instruments", roles.instruments), ("Covariates", roles.covariates))
        if names
    }
    facts["Rows"] = (
        f"{finding.rows_used:,} used, {finding.rows_dropped:,} dropped for missing values"
    )
    return facts


def _span(interval: tuple[float, float]) -> str:
    return f"[{interval[0]:.4g}, {interval[1]:.4g}]"
