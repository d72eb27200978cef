"""The analysis when the user has instruments."""

from viv.learning.answer import Answer, Check
from viv.learning.iv import LinearIV, hull

WEAK = 10


def answer_with_instruments(model: LinearIV) -> Answer:
    """2SLS, with an interval that holds even if the instruments are weak.

    With several instruments the Anderson-Rubin set shrinks as they disagree, which looks like
    precision, so the interval then covers the usual one too.
    """
    estimate, pieces = model.two_stage(), model.robust_set()
    interval = hull(*pieces) if model.count == 1 and pieces else hull(estimate.interval, *pieces)
    first, p_value = model.first_stage_f()
    effective = model.effective_f()
    strength = (
        "strong enough"
        if effective >= WEAK
        else "weak, so 2SLS may be far off: rely on the interval"
    )
    checks = [
        Check(
            "first-stage F",
            first,
            p_value,
            p_value < 0.05,
            "unidentified",
            f"The instruments {'predict' if p_value < 0.05 else 'do not clearly predict'} the "
            "treatment, given the covariates.",
        ),
        Check(
            "effective F",
            effective,
            p_value,
            effective >= WEAK,
            "unidentified",
            f"By the rule that the effective F should reach {WEAK}, the instruments are "
            f"{strength}.",
        ),
    ]
    if model.count > 1:
        statistic, p_value = model.overidentification()
        agree = p_value >= 0.05
        meaning = (
            "The instruments agree on the effect."
            if agree
            else (
                "The instruments disagree: one is invalid, or they move people with different "
                "effects."
            )
        )
        checks.append(Check("over-identification", statistic, p_value, agree, "rejected", meaning))
    return Answer(estimate.effect, interval, model.ols().effect, model.sensitivity(), checks)
