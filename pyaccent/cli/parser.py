"""Kaldi-style command-line parsers, generated from function signatures.

Ordinary parameters are positional arguments. Keyword-only parameters, and the fields of dataclass
parameters, are options: `--name=value` or `--name value`. A boolean option without a value is true.
"""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import math
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from pyaccent.cli.kaldi_options import IGNORED_OPTIONS_BY_STEP, OPTION_ALIASES
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.io.text import read_text
from pyaccent.log import logger
from pyaccent.options import (
    CommandOption,
    format_flag,
    is_option_parameter,
    iter_option_fields,
    iter_options,
    split_type_hint,
)

_BOOLEANS = {"true": True, "t": True, "1": True, "": True, "false": False, "f": False, "0": False}
_METAVARS = {bool: "BOOL", int: "N", float: "X", Path: "PATH"}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", Path: "a path"}
# Prefixed to the words after `--`, which argparse's intermixed parsing can take for options. No
# real argument contains a NUL.
_POSITIONAL_MARKER = "\0"
_CONFIG_LINE = r"(--[\w-]+)(?:(?:\s*=\s*|\s+)(.*))?"
# The form that Kaldi's scripts source, as in conf/decode.config.
_SHELL_CONFIG_LINE = r"""(?:export\s+)?([A-Za-z_]\w*)\s*=\s*("[^"]*"|'[^']*'|[^\s;"']*)\s*;?"""


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = message.replace(_POSITIONAL_MARKER, "")
        raise UsageError(f"{message}\nSee: {self.prog} --help")


class _HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=34, width=100)


def parse_arguments(
    function: Callable[..., object], prog: str, argv: Sequence[str], is_step: bool = False
) -> dict[str, Any]:
    """Parse `argv` into keyword arguments for `function`. `prog` names the command in messages.

    If `argv` is empty and `function` has parameters, print the help and exit. With `is_step`,
    --nj, --cmd and the options of Kaldi's scripts are accepted even if `function` lacks them.
    """
    parser = _CommandParser(
        prog,
        description=inspect.getdoc(function),
        formatter_class=_HelpFormatter,
        allow_abbrev=False,
    )
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    boolean_flags = {"--print-args"}
    usage_words = []
    for name, parameter in parameters.items():
        if not is_option_parameter(parameter, hints[name]):
            usage_words.append(_add_positional_argument(parser, parameter, hints[name]))
            continue
        for option in iter_options(name, hints[name], parameter.default):
            _add_option(parser, option)
            if option.value_type is bool:
                boolean_flags.add(format_flag(option.name))
    parser.usage = " ".join([prog.replace("%", "%%"), "[--option value]...", *usage_words])
    parser.add_argument(
        "--config", metavar="FILE", help="read --name=value or name=value lines from a file"
    )
    for name in ("--verbose", "--print-args"):  # accepted and ignored: every Kaldi program has them
        parser.add_argument(name, help=argparse.SUPPRESS)
    warnings_by_flag = _add_step_options(parser, function.__name__) if is_step else {}
    if not argv and parameters:
        parser.exit(UsageError.exit_status, parser.format_help())

    words = list(_normalise_words(argv, boolean_flags))
    config_words = _read_config_options(words, boolean_flags, parser)
    # The last value of an option counts, so the command line overrides the files.
    values = vars(parser.parse_intermixed_args(config_words + words))
    for flag, warning in warnings_by_flag.items():
        if warning and values[flag] is not None:
            logger.warning("%s is ignored: %s.", flag, warning)
    return {name: _build_argument(name, hints[name], values) for name in parameters}


def _add_step_options(parser: _CommandParser, step_name: str) -> dict[str, str]:
    """Add what Kaldi's scripts take and a step lacks. Return each ignored option's warning."""
    actions = parser._option_string_actions
    if "--nj" not in actions:
        parser.add_argument("--nj", type=_make_converter(int), help=argparse.SUPPRESS)
        parser.add_argument("--cmd", help=argparse.SUPPRESS)
    for alias, flag in OPTION_ALIASES.items():
        if flag in actions and alias not in actions:
            parser.add_argument(
                alias,
                dest=actions[flag].dest,
                type=actions[flag].type or str,
                default=argparse.SUPPRESS,
                help=argparse.SUPPRESS,
            )
    ignored_options = IGNORED_OPTIONS_BY_STEP.get(step_name, {})
    warnings_by_flag = {flag: text for flag, text in ignored_options.items() if flag not in actions}
    for flag in warnings_by_flag:
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    return warnings_by_flag


def is_optional_positional(parameter: inspect.Parameter, hint: Any) -> bool:
    """Return whether `parameter` may be omitted: it has a default, or its `hint` allows None."""
    is_annotated = typing.get_origin(hint) is Annotated
    value_type = typing.get_args(hint)[0] if is_annotated else hint
    return parameter.default is not parameter.empty or type(None) in typing.get_args(value_type)


def format_positional_name(name: str, value_type: Any) -> str:
    """Return the parameter `name` as the help shows it: `<data-dir>`, or `<dirs>...` for a list."""
    suffix = "..." if typing.get_origin(value_type) is list else ""
    return f"<{name.replace('_', '-')}>{suffix}"


def get_option_metavar(value_type: Any) -> str:
    """Return the placeholder for an option's value in the help, such as N for an integer."""
    return _METAVARS.get(value_type, "TEXT")


def _add_positional_argument(
    parser: _CommandParser, parameter: inspect.Parameter, hint: Any
) -> str:
    """Add `parameter` to `parser`, and return its form in the usage line, such as `<data-dir>`."""
    value_type, help_text = split_type_hint(hint)
    is_optional = is_optional_positional(parameter, hint)
    metavar = format_positional_name(parameter.name, value_type)
    nargs = "?" if is_optional else None
    if typing.get_origin(value_type) is list:
        (value_type,) = typing.get_args(value_type)
        nargs = "+"
    parser.add_argument(
        parameter.name,
        type=_make_converter(value_type),
        nargs=nargs,
        default=None if parameter.default is parameter.empty else parameter.default,
        metavar=metavar,
        help=help_text.replace("%", "%%"),
    )
    return f"[{metavar}]" if is_optional else metavar


def _add_option(parser: _CommandParser, option: CommandOption) -> None:
    help_text = option.help_text
    if typing.get_origin(option.value_type) is Literal:
        help_text += ": " + ", ".join(typing.get_args(option.value_type))
    if option.default not in ("", None):
        default_text = str(option.default).lower() if option.value_type is bool else option.default
        help_text += f" ({default_text})"
    parser.add_argument(
        format_flag(option.name),
        type=_make_converter(option.value_type),
        default=option.default,
        metavar=get_option_metavar(option.value_type),
        help=help_text.replace("%", "%%"),
    )


def _build_argument(name: str, hint: Any, values: dict[str, Any], prefix: str = "") -> Any:
    """Return the parameter `name` from the parsed `values`, building it if it is a dataclass."""
    value_type, annotation = split_type_hint(hint)
    if not dataclasses.is_dataclass(value_type):
        return values[prefix + name]
    field_values = {
        field_name: _build_argument(field_name, field_hint, values, prefix + annotation)
        for field_name, field_hint, _ in iter_option_fields(value_type)
    }
    try:
        return value_type(**field_values)  # type: ignore[operator]
    except UsageError as error:  # the class names its option without the prefix
        raise UsageError(str(error).replace("--", format_flag(annotation), 1)) from None


def _make_converter(value_type: Any) -> Callable[[str], object]:
    """Return an argparse `type` function. It resolves `builtin:` paths.

    It rejects empty paths, and floats that are not finite.
    """
    choices = {choice: choice for choice in typing.get_args(value_type)}
    if value_type is bool:
        choices = _BOOLEANS

    def convert(text: str) -> object:
        text = text.removeprefix(_POSITIONAL_MARKER)
        if value_type is Path and text.startswith("builtin:"):
            from pyaccent.io.description import resolve_model_path

            return resolve_model_path(text)
        with suppress(KeyError, ValueError):
            value = choices[text.lower()] if choices else value_type(text)
            is_not_finite = value_type is float and not math.isfinite(value)
            is_empty_path = value_type is Path and not text
            if not (is_not_finite or is_empty_path):
                return value
        expected = _TYPE_NAMES.get(value_type) or " or ".join(choices)
        raise argparse.ArgumentTypeError(f"expected {expected}, not '{text}'")

    return convert


def _normalise_words(argv: Sequence[str], boolean_flags: set[str]) -> Iterator[str]:
    """Yield `argv` with option names in lower case and with hyphens, as Kaldi normalises them.

    Boolean options and --config are joined to their values by `=`. Words after `--` are marked as
    positional.
    """
    words = list(argv)
    while words:
        word = words.pop(0)
        if word == "--":
            yield from (_POSITIONAL_MARKER + positional for positional in words)
            return
        if not word.startswith("--"):
            yield word
            continue
        name, separator, value = word.partition("=")
        name = name.replace("_", "-").lower()
        if name in boolean_flags and not separator:
            has_value = bool(words) and words[0].lower() in ("true", "false")
            yield f"{name}={words.pop(0) if has_value else 'true'}"
        elif name == "--config" and not separator and words:
            yield f"{name}={words.pop(0)}"
        else:
            yield name + separator + value


def _read_config_options(
    words: list[str], boolean_flags: set[str], parser: _CommandParser
) -> list[str]:
    """Return the options in the files that `--config=FILE` names among the normalised `words`."""
    options: list[str] = []
    paths = [Path(word.partition("=")[2]) for word in words if re.match("--config=.", word)]
    for path in paths:
        for line_number, line in enumerate(read_text(path).splitlines(), 1):
            text = line.partition("#")[0].strip()
            if not text:
                continue
            location = f"{path}:{line_number}"
            shell_match = re.fullmatch(_SHELL_CONFIG_LINE, text)
            if shell_match:
                name, value = shell_match.groups()
                is_quoted = value.startswith(("'", '"'))
                word = f"--{name}={value[1:-1] if is_quoted else value}"
            elif match := re.fullmatch(_CONFIG_LINE, text):
                name, value = match.groups()
                word = name if value is None else f"{name}={value}"
            else:
                raise PyaccentError(
                    f"{location}: expected --name=value or name=value. Correct the line."
                )
            (option,) = _normalise_words([word], boolean_flags)
            if option.partition("=")[0] in parser._option_string_actions:
                options.append(option)
            elif shell_match:  # in Kaldi, scripts with different options share such a file
                logger.warning("%s: %s is ignored: there is no such option.", location, name)
            else:
                parser.error(f"{location}: there is no option {name}")
    return options
