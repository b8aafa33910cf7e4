"""What the benchmark scripts share: timing, memory measurement and a temporary Neo4j."""

import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

import erg_graphdb as erg
from erg_graphdb.server import ManagedServer

ERG_COMMAND = [sys.executable, "-m", "erg_graphdb"]


def time_call(function, *arguments):
    """Return the wall-clock seconds and the result of `function(*arguments)`."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def profile_call(function, process=None):
    """Return the seconds, the peak MiB of `process` (by default this one), and the result."""
    process, peak_bytes, is_done = process or psutil.Process(), 0, threading.Event()

    def poll_memory():
        nonlocal peak_bytes
        with suppress(psutil.NoSuchProcess):
            while True:
                peak_bytes = max(peak_bytes, process.memory_info().rss)
                if is_done.wait(0.01):
                    break

    poller = threading.Thread(target=poll_memory)
    poller.start()
    try:
        seconds, result = time_call(function)
    finally:
        is_done.set()
        poller.join()
    return seconds, peak_bytes // 2**20, result


def profile_command(*arguments, **environment):
    """Run `erg` with `arguments`; return the seconds, its peak MiB, and its standard output."""
    start_time = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    child = psutil.Popen(
        [*ERG_COMMAND, *map(str, arguments)], env=os.environ | environment, **pipes
    )
    _, peak_mib, (output, errors) = profile_call(child.communicate, child)
    if child.returncode:
        raise RuntimeError(errors)
    return time.perf_counter() - start_time, peak_mib, output


@contextmanager
def open_database(**server_options):
    """Yield a connection to a temporary server, which child commands use too."""
    with tempfile.TemporaryDirectory() as home:
        server = ManagedServer(Path(home), **server_options)
        try:
            address = server.start()
            environment = {
                "NEO4J_URI": address.uri,
                "NEO4J_USERNAME": address.user,
                "NEO4J_PASSWORD": address.password,
                "NEO4J_DATABASE": "neo4j",
            }
            with patch.dict(os.environ, environment), erg.connect() as db:
                yield db
        finally:
            server.stop()


def run_parts(parser, namespace):
    """Print the table of each `benchmark_PART` function of `namespace` that the arguments name.

    A function returns a DataFrame, or yields its rows.
    """
    parts = {
        name.removeprefix("benchmark_"): function
        for name, function in namespace.items()
        if name.startswith("benchmark_")
    }
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    options = parser.parse_args()
    warnings.simplefilter("ignore", erg.ErgWarning)
    for name in options.parts:
        print(f"{parts[name].__doc__}\n", flush=True)
        table = parts[name](options)
        if isinstance(table, Iterator):
            print_rows(table)
        else:
            print(table.to_markdown(floatfmt=".3f"))
        print(flush=True)


def print_rows(rows):
    """Print dictionaries with the same keys as a Markdown table, each as soon as it is yielded."""
    for index, row in enumerate(rows):
        if not index:
            print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
        cells = (f"{x:.3f}" if isinstance(x, float) else x or "" for x in row.values())
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
