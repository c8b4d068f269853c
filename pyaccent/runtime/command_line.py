"""Shell command lines that rerun a step, for the first line of its log and the recipe's output."""

from __future__ import annotations

import dataclasses
import inspect
import os
import shlex
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any

from pyaccent.options import format_flag, is_option_parameter, iter_options

_current_command: ContextVar[str] = ContextVar("current_command", default="")


@contextmanager
def set_current_command(command: str) -> Iterator[None]:
    """Make the steps called inside the block log `command` as the one that reruns them."""
    token = _current_command.set(command)
    try:
        yield
    finally:
        _current_command.reset(token)


def get_rerun_command(function: Callable[..., object], arguments: Mapping[str, Any]) -> str:
    """Return the shell command that repeats the call of the step `function` with `arguments`.

    That is the command that is running, if one has been set. Otherwise the step was called from
    Python, and an equivalent command is built. It is empty if `function` cannot be imported.
    """
    if command := _current_command.get():
        return command
    if function.__module__ == f"pyaccent.steps.{function.__name__}":
        return format_step_command(function, arguments)
    return _format_python_command(function, arguments)


def format_step_command(function: Callable[..., object], arguments: Mapping[str, Any]) -> str:
    """Return `pyaccent STEP --option=value... ARGUMENT...`, omitting options at their defaults.

    `arguments` has a value for every parameter of `function`. `cli.parser` is the inverse.
    """
    hints = typing.get_type_hints(function, include_extras=True)
    option_words: list[str] = []
    positional_words: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        argument = arguments[name]
        if not is_option_parameter(parameter, hints[name]):
            items = argument if isinstance(argument, list | tuple) else [argument]
            positional_words += [str(item) for item in items if item is not None]
            continue
        for option in iter_options(name, hints[name], parameter.default):
            value = argument
            for field_name in option.field_path:
                value = getattr(value, field_name)
            if value != option.default:
                text = str(value).lower() if isinstance(value, bool) else str(value)
                option_words.append(f"{format_flag(option.name)}={text}")
    if any(word.startswith("-") for word in positional_words):
        option_words.append("--")
    command_name = function.__name__.replace("_", "-")
    return join_shell_words(["pyaccent", command_name, *option_words, *positional_words])


def _format_python_command(function: Callable[..., object], arguments: Mapping[str, Any]) -> str:
    """Return a `python -c` command, for a step that is not a pyaccent command."""
    if function.__module__ == "__main__" or function.__qualname__ != function.__name__:
        return ""
    imports = {f"from {function.__module__} import {function.__name__}"}
    imports.update(_iter_imports(list(arguments.values())))
    keywords = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    statements = [*sorted(imports), f"{function.__name__}({keywords})"]
    return join_shell_words([sys.executable, "-c", "; ".join(statements)])


def _iter_imports(value: object) -> Iterator[str]:
    """Yield the import statements that evaluating `repr(value)` needs."""
    class_name = type(value).__name__
    if isinstance(value, PurePath):
        yield f"from pathlib import {class_name}"
    elif dataclasses.is_dataclass(value):
        yield f"from {type(value).__module__} import {class_name}"
        yield from _iter_imports(list(vars(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_imports(item)


def prepend_working_directory(command: str) -> str:
    """Return `cd DIRECTORY && command`, which runs `command` here from any directory."""
    return f"cd {_quote_word(os.getcwd())} && {command}"


def join_shell_words(words: Iterable[str]) -> str:
    """Like `shlex.join`, but the result is always one line of printable text."""
    return " ".join(map(_quote_word, words))


def _quote_word(word: str) -> str:
    """Quote `word` for bash, as $'...' if it has control characters or bytes that are not UTF-8."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(map(_escape_character, word)) + "'"


def _escape_character(character: str) -> str:
    if character == "\n":
        return r"\n"
    if character.isprintable() and character not in "\\'":
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
