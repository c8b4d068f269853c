"""A fork server for the steps of one run of run.sh, so that they import their modules only once.

Each step still runs in a process of its own, with the arguments, directory, environment and
standard streams of `step_client.py`. The server declines a step, which then starts normally, if
pyaccent's source has changed since it was imported, or if the client has other limits or
variables than the server. It needs Linux, where forking after importing NumPy is safe.

Usage: python -m pyaccent.cli.step_server SOCKET, where SOCKET is in a private, empty directory.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from pyaccent.cli import main as command_line
from pyaccent.cli.step_client import ACCEPTED, POLL_INTERVAL_SECONDS, get_process_context

# Steps import these lazily. They start no threads on import, so the server may import them.
_PRELOADABLE_PACKAGES = frozenset(
    "av kaldifst kenlm llvmlite matplotlib numpy scipy soundfile soxr threadpoolctl".split()
)
_MAX_MESSAGE_BYTES = 1 << 17


class StepRequest(NamedTuple):
    argv: list[str]
    working_directory: str
    environment: dict[str, str]
    context: list[Any]  # of `get_process_context`


class StepServer:
    """Listens on `socket_path` until the parent process, run.sh, exits."""

    def __init__(self, socket_path: str) -> None:
        self._context = get_process_context()
        self._parent_pid = os.getppid()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(socket_path)
        self._listener.listen()
        # A step reports its lazy imports on `_step_end`.
        self._server_end, self._step_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lazy_imports_by_command: dict[str, list[str]] = {}
        self._source_mtimes: dict[str, int] = {}

    def serve_steps(self) -> tuple[socket.socket, StepRequest] | None:
        """Return a request and its connection in each forked child, and None in the server."""
        while os.getppid() == self._parent_pid:
            _reap_steps(os.WNOHANG)
            sockets = [self._server_end, self._listener]
            ready, _, _ = select.select(sockets, [], [], POLL_INTERVAL_SECONDS)
            if self._server_end in ready:
                command, *module_names = self._server_end.recv(_MAX_MESSAGE_BYTES).decode().split()
                self._lazy_imports_by_command[command] = module_names
            elif ready:
                connection, _ = self._listener.accept()
                if request := self._fork_for_request(connection):
                    return connection, request
                connection.close()
        return None

    def stop_steps(self) -> None:
        """Terminate any running steps, and wait for them."""
        self._listener.close()
        self._server_end.close()
        _reap_steps(0)

    def _fork_for_request(self, connection: socket.socket) -> StepRequest | None:
        """Return the request in the child, which has taken over the client's standard streams."""
        header, descriptors, _, _ = socket.recv_fds(connection, 8, maxfds=3)
        try:
            with connection.makefile("rb") as stream:
                request = StepRequest(*marshal.loads(stream.read(int.from_bytes(header))))
            if request.context != self._context or self._has_changed_source():
                return None
            self._preload_command(request.argv[0])
            if os.fork():
                return None
        except Exception:  # the client then starts the command itself, which reports any error
            return None
        else:
            self._listener.close()
            self._server_end.close()
            for number, descriptor in enumerate(descriptors):
                os.dup2(descriptor, number)
            return request
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _preload_command(self, command: str) -> None:
        from pyaccent.runtime.code_digest import compute_function_digest

        try:
            importlib.import_module("pyaccent.cli.parser")
            compute_function_digest(command_line.find_command(command))  # which fills its cache
            for module_name in self._lazy_imports_by_command.pop(command, []):
                with suppress(ImportError):  # an extension module's internal submodule
                    importlib.import_module(module_name)
        finally:
            for name, module in list(sys.modules.items()):
                if name.startswith("pyaccent") and module.__file__:
                    mtime = os.stat(module.__file__).st_mtime_ns
                    self._source_mtimes.setdefault(module.__file__, mtime)
        gc.freeze()  # or a collection in the child would copy every page

    def _has_changed_source(self) -> bool:
        mtimes = self._source_mtimes.items()
        return any(os.stat(path).st_mtime_ns != mtime for path, mtime in mtimes)

    def run_step(self, connection: socket.socket, request: StepRequest) -> NoReturn:
        """In a forked child, run the command of `request`, and send its exit status."""
        os.chdir(request.working_directory)
        os.environ.clear()
        os.environ.update(request.environment)
        os.environ.pop("PYACCENT_RECIPE", None)  # the thread below replaces its watchdog
        sys.argv = ["pyaccent", *request.argv]
        _reopen_standard_streams()
        inherited_modules = set(sys.modules)
        connection.sendall(ACCEPTED)
        sockets = [connection, self._step_end]
        threading.Thread(target=_terminate_on_close, args=(sockets,), daemon=True).start()
        status = _run_main()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the client closes once it has the status
        new_modules = [
            name
            for name in list(sys.modules)
            if name not in inherited_modules and name.split(".")[0] in _PRELOADABLE_PACKAGES
        ]
        with suppress(OSError):  # the server or the client has been killed
            self._step_end.send(" ".join([request.argv[0], *new_modules]).encode())
        with suppress(OSError):
            connection.sendall(bytes([status]))
        # Finalising the interpreter would copy most of the pages that it shares with the server.
        os._exit(status)


def _run_main() -> int:
    """Run `pyaccent` and the exit handlers, flush its output, and return its exit status."""
    status = 1
    try:
        command_line.main()
    except SystemExit as system_exit:
        status = system_exit.code if isinstance(system_exit.code, int) else status
    except BaseException:
        traceback.print_exc()
    atexit._run_exitfuncs()  # as multiprocessing does in its forked processes
    with suppress(OSError):  # the reader has closed the pipe
        sys.stdout.flush()
    return status


def _reap_steps(wait_options: int) -> None:
    """Wait for finished steps, which adds their CPU time and peak memory to those of run.sh."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, wait_options)[0]:
            pass


def _reopen_standard_streams() -> None:
    """The server's stream objects remember that their files were seekable, and not terminals."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old_stream = getattr(sys, name)
        new_stream = open(  # noqa: SIM115  # it stays open
            number,
            "r" if name == "stdin" else "w",
            buffering=1 if name == "stderr" else -1,
            encoding=old_stream.encoding,
            errors=old_stream.errors,
            closefd=False,
        )
        setattr(sys, name, new_stream)


def _terminate_on_close(sockets: list[socket.socket]) -> None:
    """Send SIGTERM to this process when the peer of one of `sockets` closes it."""
    select.select(sockets, [], [])
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    socket_path = sys.argv[1]
    server_pid = os.getpid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a step is interrupted through its client
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    server = None
    try:
        server = StepServer(socket_path)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as `pyaccent` does, before NumPy loads
        step = server.serve_steps()
    finally:
        if os.getpid() == server_pid:
            with suppress(FileNotFoundError):
                os.unlink(socket_path)
            os.rmdir(os.path.dirname(socket_path))
            if server:
                server.stop_steps()
    if step:
        server.run_step(*step)


if __name__ == "__main__":
    main()
