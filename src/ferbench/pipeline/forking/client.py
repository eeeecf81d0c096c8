"""A job's command. It supervises the process that does the work, and imports next to nothing.

The worker ends when this process does, and this process ends when the main process does. If a
signal ends the worker, this process reports it.
"""

import json
import os
import signal
import socket
import sys
from typing import NoReturn

from ferbench.pipeline.forking import ADDRESS, MAIN_PID

STARTED, SUCCEEDED = b"+", b"\0"
"""What a worker of the fork server sends. The server sends the number of a fatal signal."""
_POLL_SECONDS = 0.2


def exit_with_peer(connection: socket.socket) -> None:
    """Have SIGIO end this process when the other end of ``connection`` closes."""
    import fcntl
    import select

    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([connection], [], [], 0)[0]:
        os._exit(1)


def _exit_with_report(arguments: list[str], exit_code: int) -> NoReturn:
    """Report a worker's end, unless it did so itself. A negative ``exit_code`` is a signal."""
    import contextlib
    from pathlib import Path

    from ferbench.pipeline.failures import format_signal, get_error_path
    from ferbench.pipeline.job import Job

    name, error_path = Job.read(Path(arguments[0])).name, get_error_path(arguments[0])
    with contextlib.suppress(OSError), Path(arguments[-1]).open("a", encoding="utf-8") as log:
        if exit_code < 0:
            message = format_signal(name, -exit_code)
        elif error_path.read_text(encoding="utf-8") == format_signal(name, None):
            message = f"The job {name} exited with status {exit_code} before it had finished."
        else:
            os._exit(1)
        error_path.write_text(message, encoding="utf-8")
        print(message, file=log)
    os._exit(1)


def _check_main_process(*_: object) -> None:
    """Exit if the main process is gone, or is a zombie, whose command line is empty."""
    try:
        with open(f"/proc/{os.environ[MAIN_PID]}/cmdline", "rb") as command_line:  # noqa: PTH123
            is_running = bool(command_line.read(1))
    except FileNotFoundError, ProcessLookupError:
        is_running = False
    if not is_running:
        os._exit(1)


def _install_handlers(arguments: list[str]) -> None:
    # The worker receives Ctrl-C too, and needs time to clean up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, lambda number, _: _exit_with_report(arguments, -number))
    if MAIN_PID in os.environ:
        signal.signal(signal.SIGALRM, _check_main_process)
        signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS, _POLL_SECONDS)


def _supervise_server_worker(server: socket.socket, arguments: list[str]) -> NoReturn:
    server.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
    if (reply := server.recv(1)) == STARTED:
        _install_handlers(arguments)
        reply = server.recv(1)
    if reply not in (b"", SUCCEEDED):
        _exit_with_report(arguments, -reply[0])
    os._exit(reply != SUCCEEDED)


def _supervise_child(pid: int, arguments: list[str]) -> NoReturn:
    _install_handlers(arguments)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if exit_code:
        _exit_with_report(arguments, exit_code)
    os._exit(0)


def main() -> None:
    """Run the job that the command line describes; see `running.main`."""
    arguments = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as server:
        if (address := os.environ.get(ADDRESS)) and server.connect_ex(address) == 0:
            _supervise_server_worker(server, arguments)

    supervisor_end, worker_end = socket.socketpair()
    if sys.platform == "linux":  # Elsewhere SIGIO ends no process.
        if pid := os.fork():
            _supervise_child(pid, arguments)
        supervisor_end.close()
        exit_with_peer(worker_end)

    from ferbench.pipeline import runner

    runner.main(arguments)
