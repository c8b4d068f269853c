"""Messages and progress, on standard error and in a step's log file."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")

logger = logging.getLogger("pyaccent")

_PROGRESS_INTERVAL_SECONDS = 20
_BAR_INTERVAL_SECONDS = 0.25

_fraction_callback: ContextVar[Callable[[float], None]] = ContextVar(
    "fraction_callback", default=lambda _: None
)


class _TerminalFormatter(logging.Formatter):
    """Prefixes warnings and errors with their level."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return prefix + record.getMessage()


class _TerminalHandler(logging.StreamHandler):  # type: ignore[type-arg]
    def handle(self, record: logging.LogRecord) -> bool:
        with hide_progress_bar():  # tqdm's lock is always taken before the handler's
            return super().handle(record)


class _LogFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore OSError, so that a full disk is reported once, when the file is closed."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def log_to_terminal() -> None:
    """Send messages of level INFO and above to standard error."""
    handler = _TerminalHandler()
    handler.setFormatter(_TerminalFormatter())
    handler.setLevel(logging.INFO)
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG)


@contextmanager
def log_to_file(path: Path, first_line: str) -> Iterator[None]:
    """Write `first_line` to `path`, then the messages logged in the block, DEBUG included."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handler = _LogFileHandler(path, "w", encoding="utf-8", errors="backslashreplace")
    handler.emit(logging.makeLogRecord({"msg": first_line}))  # without a timestamp
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.addHandler(handler)
    try:
        yield
    except BaseException as error:
        logger.debug("stopped: %s", str(error) or type(error).__name__)
        raise
    finally:
        logger.removeHandler(handler)
        handler.close()


class Progress(Generic[T]):
    """A progress bar on a terminal, and a periodic line elsewhere. It is thread-safe.

    `costs` has the relative duration of each item's work, from which the time left is estimated.
    """

    def __init__(self, label: str, costs: Mapping[T, float], unit: str = "") -> None:
        self._label = label
        self._costs = costs
        self._unit_suffix = f" {unit}" if unit else ""
        self._total_cost = sum(costs.values())
        self._fractions: dict[T, float] = {}
        self._finished_cost = 0.0
        self._finished_count = 0
        self._lock = threading.Lock()
        self._start_time = self._last_line_time = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def set_fraction_done(self, items: Iterable[T], fraction: float) -> None:
        """Record that `fraction` of the work on each of `items` is done."""
        self._update(items, fraction, is_finished=False)

    def finish_items(self, items: Iterable[T]) -> None:
        """Record that `items` are finished."""
        self._update(items, 1.0, is_finished=True)

    def _update(self, items: Iterable[T], fraction: float, is_finished: bool) -> None:
        with self._lock:
            for item in items:
                self._finished_cost += (fraction - self._fractions.get(item, 0)) * self._costs[item]
                self._fractions[item] = fraction
                self._finished_count += is_finished
            if self._finished_cost > 0 and self._finished_count < len(self._costs):
                self._display(min(1.0, self._finished_cost / self._total_cost))

    def _display(self, fraction: float) -> None:
        now = time.monotonic()
        is_terminal = sys.stderr.isatty()
        if now - self._last_line_time < (
            _BAR_INTERVAL_SECONDS if is_terminal else _PROGRESS_INTERVAL_SECONDS
        ):
            return
        self._last_line_time = now
        from tqdm import tqdm

        time_left = tqdm.format_interval((now - self._start_time) * (1 - fraction) / fraction)
        counts = f"{self._finished_count}/{len(self._costs)}{self._unit_suffix}"
        status = f"{self._label}: {counts} ({int(100 * fraction)}%), {time_left} left"
        if not is_terminal:
            logger.info("%s", status)
            return
        if self._bar is None:
            self._bar = tqdm(total=1, bar_format="{desc} |{bar}|", leave=False, dynamic_ncols=True)
        self._bar.n = fraction
        self._bar.set_description_str(status)


def hide_progress_bar() -> AbstractContextManager[object]:
    """Return a context in which output to the terminal does not mix with a progress bar."""
    tqdm_class = getattr(sys.modules.get("tqdm"), "tqdm", None)
    return tqdm_class.external_write_mode() if tqdm_class and sys.stderr.isatty() else nullcontext()


def report_progress(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield the `total` `items`, and show the progress of producing them."""
    with Progress(label, dict.fromkeys(range(total), 1.0)) as progress:
        for index, item in enumerate(items):
            progress.finish_items([index])
            yield item


def report_fraction_done(fraction: float) -> None:
    """Report that `fraction`, from 0 to 1, of this thread's current task is finished."""
    _fraction_callback.get()(fraction)


@contextmanager
def track_fraction_done(callback: Callable[[float], None]) -> Iterator[None]:
    """Pass the values of this thread's `report_fraction_done` calls in the block to `callback`."""
    token = _fraction_callback.set(callback)
    try:
        yield
    finally:
        _fraction_callback.reset(token)
