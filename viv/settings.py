"""Settings: dataclass fields that are checked against their annotations."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, Self, cast, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from viv.errors import InputError, unknown

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]
Text = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]
Seed = Annotated[int, Field(ge=0)]
Widths = Annotated[tuple[Count, ...], Field(min_length=1)]


@dataclass(kw_only=True, eq=False)
class Configurable:
    """Refuses an impossible setting on construction, before any work is done."""

    def __post_init__(self) -> None:
        for name, adapter in _adapters(cast(Hashable, type(self))).items():
            value = getattr(self, name)
            try:
                setattr(self, name, adapter.validate_python(value))
            except ValidationError as error:
                reason = error.errors()[0]["msg"].replace("Input", "it")
                raise InputError(
                    f"{type(self).__name__} cannot use {name}={value!r}: {reason}."
                ) from None

    @classmethod
    def checked(cls, settings: dict[str, Any]) -> Self:
        """Construct from a user's settings, naming any that does not exist."""
        known = [field.name for field in fields(cls)]
        if strange := [key for key in settings if key not in known]:
            raise unknown(f"{cls.__name__} setting", strange[0], known)
        return cls(**settings)

    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@cache
def _adapters(cls: type) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: TypeAdapter(hints[field.name]) for field in fields(cls)}
