"""Errors that are reported to users as a message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class PyaccentError(Exception):
    """Bad input or a failed job. The message gives the location, the problem and a remedy."""

    exit_status = 1


class UsageError(PyaccentError):
    """An invalid argument or option."""

    exit_status = 2


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix any PyaccentError raised in the block with `context`: a file, line or key."""
    try:
        yield
    except PyaccentError as error:
        raise type(error)(f"{context}: {error}") from None


@contextmanager
def convert_parse_errors(path: object) -> Iterator[None]:
    """Turn lookup, type and value errors in the block into a PyaccentError that names `path`."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"missing key {error}" if isinstance(error, KeyError) else str(error)
        raise PyaccentError(f"{path} is damaged: {reason}. Rerun the step that wrote it.") from None


def format_truncated_list(names: list[str], max_items: int = 5) -> str:
    """Join the first `max_items` of `names` for a message, as in `a, b and 3 more`."""
    suffix = f" and {len(names) - max_items} more" if len(names) > max_items else ""
    return ", ".join(names[:max_items]) + suffix
