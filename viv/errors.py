"""The errors that viv raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or a setting cannot be used. The message names the cause."""


class FitError(RuntimeError):
    """Training broke down, for instance with a non-finite loss."""


class NotApplicable(InputError, FitError):
    """This method can give nothing on these data. A sweep notes it and goes on."""


class Unavailable(InputError):
    """A data set cannot be had. A sweep that has others says so and goes on."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = [str(each) for each in known]
    folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Available: {listed}.")
