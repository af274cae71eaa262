"""The base of every stage's settings: frozen, checked, and with errors in the house style."""

import datetime
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_serializer, model_validator

from allocator.errors import InputError, listing, suggestion


def _no_bare_number(value: Any) -> Any:
    if isinstance(value, int | float):  # pydantic would read it as seconds since 1970
        raise ValueError(f"{value} is not a date. Write it like 1992-01-01.")
    return value


def listed(names: Any) -> Any:
    return (names,) if isinstance(names, str) else names


Date = Annotated[datetime.date, BeforeValidator(_no_bare_number)]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]

if TYPE_CHECKING:
    _ModelMeta = type
else:
    _ModelMeta = type(BaseModel)


class _SettingsMeta(_ModelMeta):
    # Only direct calls pass through here, so errors in nested settings keep their whole path.
    def __call__(cls, *args: Any, **values: Any) -> Any:
        try:
            return super().__call__(*args, **values)
        except ValidationError as error:
            raise InputError(_explain(error)) from None


class Settings(BaseModel, metaclass=_SettingsMeta):  # type: ignore[metaclass]
    """Settings that read the same as Python keywords and as TOML keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        populate_by_name=True,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        """Keys and choices may be typed in any letter case. Unknown keys are refused."""
        if not isinstance(values, Mapping):
            return values
        fields = {key: field for name, field in cls.model_fields.items() for key in (name, field.alias or name)}
        checked = {}
        for key, value in lower_keys(values).items():
            if key not in fields:
                raise ValueError(f'unknown key "{key}". {cls._hint(key)}')
            allowed = list(_members(fields[key].annotation))
            if isinstance(value, bool) and bool not in allowed:
                raise ValueError(f"{key} is {str(value).lower()}, but it is no switch.")
            checked[key] = value.lower() if isinstance(value, str) and value.lower() in allowed else value
        return checked

    @classmethod
    def _hint(cls, key: str) -> str:
        for name, field in cls.model_fields.items():
            sections = [item for item in _members(field.annotation) if isinstance(item, _SettingsMeta)]
            if any(key in section.known_keys() for section in sections):  # type: ignore[attr-defined]
                return f"It belongs under {name}."
        return suggestion(key, cls.known_keys())

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def stated(self) -> dict[str, Any]:
        """The keys that were given, as a file spells them."""
        fields = type(self).model_fields
        return {fields[name].alias or name: getattr(self, name) for name in self.model_fields_set}

    def _under(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The stated keys that still apply once these are set."""
        return self.stated()


class Choice(Settings):
    """A section whose `key` names one of `kinds`, the first by default. That kind's own keys stand beside it."""

    key: ClassVar[str]
    kinds: ClassVar[Mapping[str, type[Settings]]]
    _name: str  # looked up once, since a worker process lacks what a user has registered

    def model_post_init(self, _: Any) -> None:
        self._name = next((name for name, kind in self.kinds.items() if type(getattr(self, self.key)) is kind), "own")

    @property
    def chosen_name(self) -> str:
        return self._name

    @classmethod
    def _named(cls, values: Mapping[str, Any]) -> Any:
        return values.get(cls.key, next(iter(cls.kinds)))

    @model_validator(mode="before")
    @classmethod
    def _build_chosen(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        values = lower_keys(values)
        base: Any = cls.model_fields[cls.key].annotation
        if (name := cls._named(values)) is None and cls.key not in values:
            return values
        if isinstance(name, base):
            return values | {cls.key: name}
        if (kind := cls.kinds.get(name := str(name).lower())) is None:
            raise ValueError(f'{cls.key} is "{name}", which is no {cls.key}. {suggestion(name, cls.kinds)}')
        known = [*cls.model_fields, *kind.model_fields]
        for key in values:
            if key not in known:
                owners = [other for other in cls.kinds if key in cls.kinds[other].model_fields]
                hint = f'It belongs to {cls.key} = "{owners[0]}".' if owners else suggestion(key, known)
                raise ValueError(f'unknown key "{key}" for the {name} {cls.key}. {hint}')
        own = {key: value for key, value in values.items() if key not in kind.model_fields}
        return own | {cls.key: kind(**{key: value for key, value in values.items() if key not in own})}

    @model_serializer(mode="wrap")
    def _side_by_side(self, handler: Any) -> dict[str, Any]:
        values = handler(self)
        return values | values.get(self.key, {}) | {self.key: self.chosen_name}

    def _under(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        name = changes.get(self.key, self.chosen_name)
        left_open = self.key not in self.model_fields_set
        if left_open or self.chosen_name == "own" or (kind := self.kinds.get(str(name).lower())) is None:
            return self.stated()
        known = kind.model_fields | type(self).model_fields
        kept = {key: value for key, value in getattr(self, self.key).stated().items() if key in known}
        return kept | self.stated() | {self.key: name}


def varied(section: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of settings, a dictionary or a list, with the values at some dotted keys changed."""
    if isinstance(section, tuple):
        items = varied({str(place): item for place, item in enumerate(section)}, changes)
        if len(items) > len(section):
            raise InputError(f"{list(items)[-1]} is no place in a list of {len(section)}, which counts from 0.")
        return tuple(items.values())
    direct: dict[str, Any] = {}
    inner: dict[str, dict[str, Any]] = {}
    for dotted, value in changes.items():
        key, _, rest = dotted.partition(".")
        key = key.lower() if isinstance(section, Settings) else key
        if rest:
            inner.setdefault(key, {})[rest] = value
        else:
            direct[key] = value
    before = section._under(direct) if isinstance(section, Settings) else section if isinstance(section, dict) else {}
    values = before | direct
    values |= {key: varied(values.get(key), more) for key, more in inner.items()}
    return type(section)(**values) if isinstance(section, Settings) else values


def lower_keys(values: Mapping[Any, Any]) -> dict[str, Any]:
    lowered = {str(key).lower(): value for key, value in values.items()}
    if len(lowered) < len(values):
        raise ValueError(f"a key stands twice, in different letter case, among {listing(values, 20)}.")
    return lowered


def _members(annotation: Any) -> Iterator[Any]:
    """The types and literal values that an annotation admits."""
    if get_origin(annotation) in (Union, UnionType, Literal):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield annotation


def _explain(error: ValidationError) -> str:
    """The first fault of a validation, as one sentence."""
    # A union reports a fault for each of its members; the one that got furthest says most.
    faults = error.errors()
    fault = max((f for f in faults if f["loc"][:2] == faults[0]["loc"][:2]), key=lambda f: len(f["loc"]))
    union_members = ("float", "int", "str", "bool", "constrained-float", "constrained-int", "callable")
    parts = [str(part) for part in fault["loc"] if "[" not in str(part) and part not in union_members]
    place = ".".join(parts)
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
        return f"{place}: {reason}" if place else reason
    if fault["type"] == "missing":
        return f"{place} is missing."
    reason = fault["msg"].replace("Input should", "it should").replace("valid tuple", "list")
    if fault["type"] in ("model_type", "dict_type"):
        reason = "it should be a table, such as { key = value }"
    return f"{place} is {fault['input']!r:.80}, but {reason[0].lower()}{reason[1:]}."
