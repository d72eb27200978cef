"""Settings: dataclass fields that are checked against their annotations."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, Literal, Self, cast, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from viv.errors import InputError, unknown

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]
Text = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]
Seed = Annotated[int, Field(ge=0)]
Accelerator = Literal["cpu", "cuda"]
Widths = Annotated[tuple[Count, ...], Field(min_length=1)]


@dataclass(kw_only=True, eq=False)
class Configurable:
    """Refuses an impossible setting on construction, before any work is done."""

    def __post_init__(self) -> None:
        for name, adapter in _adapters(cast(Hashable, type(self))).items():
            value = getattr(self, name)
            try:
                setattr(self, name, adapter.validate_python([value])[0])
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

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn asks for them: `a__b` is `b` of the estimator `a`."""
        params = self.settings()
        for name, value in self.settings().items():
            if deep and isinstance(value, Configurable):
                params |= {f"{name}__{key}": each for key, each in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings, checked as on construction."""
        own = {key: value for key, value in params.items() if "__" not in key}
        changed = self.checked(self.settings() | own)
        for key in params.keys() - own.keys():
            if key not in changed.get_params():
                raise unknown(f"{type(self).__name__} setting", key, changed.get_params())
            name, _, inner = key.partition("__")
            getattr(changed, name).set_params(**{inner: params[key]})
        vars(self).update(changed.settings())
        return self

    def __sklearn_clone__(self) -> Self:
        """An unfitted copy that shares nothing with this one."""
        return type(self)(
            **{
                name: value.__sklearn_clone__()
                if isinstance(value, Configurable)
                else deepcopy(value)
                for name, value in self.settings().items()
            }
        )


@cache
def _adapters(cls: type) -> dict[str, TypeAdapter[Any]]:
    """Each checks a list of one value: pydantic takes no config for a bare dataclass."""
    hints = get_type_hints(cls, include_extras=True)
    config = ConfigDict(arbitrary_types_allowed=True)
    lists: dict[str, Any] = {
        each.name: GenericAlias(list, hints[each.name]) for each in fields(cls)
    }
    return {name: TypeAdapter(hint, config=config) for name, hint in lists.items()}
