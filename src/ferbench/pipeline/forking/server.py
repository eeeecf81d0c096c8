"""The process that has the libraries loaded. It does no job's work, so no job affects another."""

import contextlib
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from ferbench.core.declarations import resolve_object
from ferbench.core.garbage_collection import GC_THRESHOLD
from ferbench.pipeline import runner
from ferbench.pipeline.forking import ADDRESS
from ferbench.pipeline.forking.client import STARTED, SUCCEEDED, exit_with_peer
from ferbench.pipeline.job import Job

_ENDING = signal.SIGINT, signal.SIGHUP, signal.SIGTERM
"""The server blocks these from its start, and so always gets to remove its socket."""


def start(environment: Mapping[str, str]) -> subprocess.Popen[bytes] | None:
    """A server for the commands that this process starts. It ends when its input is closed."""
    folder = tempfile.mkdtemp(prefix="ferbench-")  # no other user can enter it
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(address := f"{folder}/jobs")
        except OSError:  # the path is too long for a socket, or the file system has none
            shutil.rmtree(folder)
            return None
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno())]
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | dict(environment),
        )
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    os.environ[ADDRESS] = address
    return server


def _preload(job: Job) -> None:
    resolve_object(runner.stage_of(job))
    for module in job.modules:
        importlib.import_module(module)
    if "numba" in sys.modules:
        # numba leaves most of its start to the first call of a compiled function.
        resolve_object("numba.core.registry:cpu_target").target_context.refresh()
    gc.freeze()


def _work(client: socket.socket, words: list[str], environment: dict[str, str]) -> NoReturn:
    try:
        exit_with_peer(client)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING)
        client.send(STARTED)
        os.environ.update(environment | {ADDRESS: ""})
        tempfile.tempdir = None
        runner.main(words)
        sys.stdout.flush()
        client.send(SUCCEEDED)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _reap_workers(clients: dict[int, socket.socket]) -> None:
    """Close the connection of each worker that has ended, and report a fatal signal on it."""
    for pid in list(clients):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with clients.pop(pid) as client, contextlib.suppress(OSError):
                if os.WIFSIGNALED(status):
                    client.send(bytes([os.WTERMSIG(status)]))


def serve(listener: socket.socket) -> None:
    """Fork a worker for each connection to ``listener``, until the standard input closes."""
    clients: dict[int, socket.socket] = {}
    wakeup_reader, wakeup_writer = socket.socketpair()
    wakeup_writer.setblocking(False)
    signal.set_wakeup_fd(wakeup_writer.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    gc.set_threshold(GC_THRESHOLD)
    while sys.stdin not in (
        ready := select.select([listener, wakeup_reader, sys.stdin], [], [])[0]
    ):
        if wakeup_reader in ready:
            wakeup_reader.recv(4096)
            _reap_workers(clients)
            continue
        client = listener.accept()[0]
        with client.makefile("rb") as request:
            line = request.readline()
        if not line.endswith(b"\n"):
            client.close()
            continue
        words, environment = json.loads(line)
        with contextlib.suppress(Exception):  # the job meets the same fault, and reports it
            _preload(Job.read(Path(words[0])))
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (listener, wakeup_reader, wakeup_writer, *clients.values()):
                inherited.close()
            _work(client, words, environment)
        clients[pid] = client
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
