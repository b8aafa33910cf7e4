"""`erg server`: the Neo4j that is used when NEO4J_URI is not set."""

import logging
import os
from typing import Annotated

import typer

from ..errors import InputError
from .commands import add_command, create_group
from .options import Json, declare_flag, declare_option
from .terminal import print_json, print_line
lazy from ..server import ManagedServer, Status

logger = logging.getLogger(__name__)

# The exit status of init scripts and systemctl for a stopped service.
EXIT_NOT_RUNNING = 3


def start_server(
    browser: Annotated[
        bool, declare_flag("--browser", "Serve Neo4j Browser too, on loopback.")
    ] = False,
    heap_mb: Annotated[
        int | None,
        declare_option("MB", "Java's heap; by default a third of the memory, at most 8 GiB."),
    ] = None,
    neo4j_version: Annotated[
        str | None,
        declare_option("VERSION", "Another release. An upgrade of the data cannot be undone."),
    ] = None,
    setting: Annotated[
        list[str] | None, declare_option("KEY=VALUE", "A line for neo4j.conf.")
    ] = None,
    plugin: Annotated[
        list[str] | None, declare_option("GROUP:ARTIFACT:VERSION", "A plugin from Maven Central.")
    ] = None,
) -> None:
    """Start the managed Neo4j. Other commands do so when they need it."""
    assignments = [line.partition("=") for line in setting or []]
    if not all(separator for _, separator, _ in assignments):
        raise InputError("--setting takes KEY=VALUE, such as db.transaction.timeout=10m.")
    server = ManagedServer(
        version=neo4j_version,
        heap_mb=heap_mb,
        settings={key.strip(): value.strip() for key, _, value in assignments},
        plugins=plugin or [],
        browser=browser,
    )
    server.start()
    _print_status(server.get_status())


def stop_server() -> None:
    """Stop the managed Neo4j. Its data is kept."""
    was_running = ManagedServer().stop()
    print_line("Stopped the managed Neo4j." if was_running else "The managed Neo4j is not running.")


def show_status(as_json: Json = False) -> None:
    """Show how to connect to the managed Neo4j. Exits with 3 if it is not running."""
    status = ManagedServer().get_status()
    if as_json:
        print_json(status.to_record())
    else:
        _print_status(status)
    if not status.running:
        raise typer.Exit(EXIT_NOT_RUNNING)


def _print_status(status: Status) -> None:
    if status.running:
        print_line(f"The managed Neo4j {status.version} is running, as process {status.pid}.")
        print_line(f"  Bolt      {status.uri}")
        print_line(f"  User      {status.user}")
        pending = "" if status.password_file.exists() else ", once `erg server start` has run"
        print_line(f"  Password  in {status.password_file}{pending}")
        print_line(
            f"  Browser   {status.browser_url or 'off; `erg server start --browser` serves it'}"
        )
    else:
        print_line("The managed Neo4j is not running; `erg server start` starts it.")
    print_line(f"  Data      {status.directory}")
    if os.environ.get("NEO4J_URI"):
        logger.info("NEO4J_URI is set, so the other commands use that server and not this one.")


app = create_group("Start, stop or inspect the managed Neo4j.")
add_command(app, start_server, "start")
add_command(app, stop_server, "stop")
add_command(app, show_status, "status")
