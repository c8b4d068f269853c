"""Validation and introspection of option classes.

An option class is a frozen dataclass whose fields read `name: Annotated[type, "help"] = default`.
Command-line options and their help are generated from those fields. Where an option class is itself
the type of a parameter or a field, its annotation is a prefix for the names of its options.
"""

import dataclasses
import inspect
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from pyaccent.errors import UsageError

T = TypeVar("T")


class CommandOption(NamedTuple):
    """One `--name=value` option of a command."""

    name: str  # with underscores, and with the prefixes of the enclosing option classes
    value_type: Any
    help_text: str
    default: object
    field_path: tuple[str, ...]  # the attributes that lead from the argument to the option's value


def format_flag(name: str) -> str:
    """Return the command-line spelling of a field: `--max-active` for `max_active`."""
    return "--" + name.replace("_", "-")


def require_between(
    options: object, minimum: float, maximum: float, *names: str, exclusive_minimum: bool = False
) -> None:
    """Raise UsageError if any of the fields `names` of `options` is outside [minimum, maximum].

    With `exclusive_minimum`, the interval is (minimum, maximum].
    """
    for name in names:
        value = getattr(options, name)
        if not minimum <= value <= maximum or (exclusive_minimum and value == minimum):
            lower_bound = (
                f"above {minimum:g} and at most" if exclusive_minimum else f"from {minimum:g} to"
            )
            raise UsageError(
                f"{format_flag(name)} is {value}; give a value {lower_bound} {maximum:g}."
            )


def restore_options(option_class: type[T], values: Mapping[str, Any]) -> T:
    """Build an `option_class`, with its nested option classes, from `dataclasses.asdict` output."""
    defaults = option_class()
    arguments = {}
    for name, value in values.items():
        if isinstance(value, dict):
            arguments[name] = restore_options(type(getattr(defaults, name)), value)
        else:
            arguments[name] = value
    return option_class(**arguments)


def split_type_hint(hint: Any) -> tuple[Any, str]:
    """Return the type in `hint`, without `| None`, and its `Annotated` text (empty if none)."""
    value_type, annotation = hint, ""
    if typing.get_origin(hint) is Annotated:
        value_type, annotation = typing.get_args(hint)
    if typing.get_origin(value_type) in (types.UnionType, typing.Union):
        value_type = typing.get_args(value_type)[0]
    return value_type, annotation


def is_option_parameter(parameter: inspect.Parameter, hint: Any) -> bool:
    """Return whether a command's `parameter`, of type `hint`, is given by options, not position."""
    value_type, _ = split_type_hint(hint)
    return dataclasses.is_dataclass(value_type) or parameter.kind is parameter.KEYWORD_ONLY


def iter_option_fields(option_class: Any) -> Iterator[tuple[str, Any, object]]:
    """Yield (name, type hint, default) for each field whose metadata does not say `internal`."""
    hints = typing.get_type_hints(option_class, include_extras=True)
    for field in dataclasses.fields(option_class):
        if not field.metadata.get("internal"):
            yield field.name, hints[field.name], field.default


def iter_options(
    name: str, hint: Any, default: object, prefix: str = "", field_path: tuple[str, ...] = ()
) -> Iterator[CommandOption]:
    """Yield the options of the parameter `name`: itself, or every field if it is a dataclass."""
    value_type, annotation = split_type_hint(hint)
    if not dataclasses.is_dataclass(value_type):
        yield CommandOption(prefix + name, value_type, annotation, default, field_path)
        return
    for field_name, field_hint, field_default in iter_option_fields(value_type):
        yield from iter_options(
            field_name, field_hint, field_default, prefix + annotation, (*field_path, field_name)
        )
