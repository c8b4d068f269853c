"""Runs a command in the recipe's fork server, `step_server.py`, or else as a new process.

utils/run_step.sh runs this file as `python -I -S step_client.py SOCKET COMMAND [ARGUMENT]...`.
It imports no other module of pyaccent, and only C modules of the standard library, since its
start-up is part of every step.
"""

import _signal  # type: ignore[import-not-found]  # signal and socket import enum, which is slow
import _socket
import marshal
import os
import resource
import sys

ACCEPTED = b"+"  # the server's first reply; the second is one byte, the exit status
POLL_INTERVAL_SECONDS = 0.1

# These differ between the steps of one run, and nothing reads them on import.
_PER_STEP_VARIABLES = (
    *("PYACCENT_CALLED_AS", "PYACCENT_STAGE", "PYACCENT_START_TIME", "PYACCENT_FORCE"),
    *("PWD", "OLDPWD", "SHLVL", "_"),
)
_RESOURCE_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)


def get_process_context() -> list[object]:
    """Return the inherited state that the server must share, to run a command in our place."""
    umask = os.umask(0)
    os.umask(umask)
    return [
        {name: value for name, value in os.environ.items() if name not in _PER_STEP_VARIABLES},
        [resource.getrlimit(limit) for limit in _RESOURCE_LIMITS],
        os.sched_getaffinity(0),
        os.nice(0),
        umask,
    ]


def _send_request(socket_path: str, argv: list[str]) -> _socket.socket | None:
    """Return the connection to the process that runs `argv`, or None if the server declines."""
    connection = _socket.socket(_socket.AF_UNIX)
    request = marshal.dumps((argv, os.getcwd(), dict(os.environ), get_process_context()))
    standard_descriptors = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    try:
        connection.connect(socket_path)
        connection.sendmsg(
            [len(request).to_bytes(8)],
            [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, standard_descriptors)],
        )
        connection.sendall(request)
        return connection if connection.recv(1) == ACCEPTED else None
    except OSError:  # the server has not started yet, or has stopped
        return None


def _wait_for_status(connection: _socket.socket) -> int:
    """Return the command's exit status. On a signal, or if our parent exits, stop it first."""
    received_signals: list[int] = []

    def stop_command(signal_number: int, _frame: object = None) -> None:
        received_signals.append(signal_number)
        connection.shutdown(_socket.SHUT_WR)

    for signal_number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        if _signal.getsignal(signal_number) != _signal.SIG_IGN:  # as under nohup
            _signal.signal(signal_number, stop_command)
    parent_pid = os.getppid()
    connection.settimeout(POLL_INTERVAL_SECONDS)
    while True:
        try:
            reply = connection.recv(1)
            break
        except TimeoutError:
            if os.getppid() != parent_pid:
                stop_command(_signal.SIGTERM)
    if received_signals:
        return 128 + received_signals[0]
    if not reply:
        print("error: the step was killed, perhaps for lack of memory.", file=sys.stderr)
        return 128 + _signal.SIGKILL
    return reply[0]


def main() -> None:
    socket_path, *argv = sys.argv[1:]
    # Process substitution names a descriptor that only this process has.
    uses_descriptor = any("/dev/fd/" in argument for argument in argv)
    connection = None if uses_descriptor else _send_request(socket_path, argv)
    if connection:
        sys.exit(_wait_for_status(connection))
    os.execvp("pyaccent", ["pyaccent", *argv])


if __name__ == "__main__":
    main()
