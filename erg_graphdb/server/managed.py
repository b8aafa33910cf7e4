"""The managed server's life cycle: first start, restart, upgrade, status and stop."""

import json
import logging
import re
import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
lazy from neo4j import GraphDatabase
lazy from neo4j.exceptions import AuthError, DriverError, Neo4jError

from .. import progress
from ..errors import DatabaseError, InputError
from . import process
from .configuration import (
    BROWSER_ARTIFACT,
    DEFAULT_VERSION,
    LOOPBACK,
    MIN_HEAP_MB,
    Configuration,
    build_class_path,
    get_latest_patch,
    parse_version,
    validate_settings,
)
from .files import get_data_directory, lock_directory, write_private_file
lazy from .jars import fetch_jars

logger = logging.getLogger(__name__)

USER = "neo4j"
START_TIMEOUT_SECONDS = 600
"""Recovery after a crash during a large write can take minutes."""


@dataclass(frozen=True)
class Address:
    """The URI and credentials for a Bolt client."""

    uri: str
    user: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Status:
    """The fields from `pid` on are None unless the server is running."""

    running: bool
    directory: Path
    password_file: Path
    user: str = USER
    pid: int | None = None
    version: str | None = None
    uri: str | None = None
    browser_url: str | None = None

    def to_record(self) -> dict[str, Any]:
        """Return the output of `erg server status --json`."""
        return {
            "running": self.running,
            "folder": str(self.directory),
            "password_file": str(self.password_file),
            "user": self.user,
            "pid": self.pid,
            "version": self.version,
            "uri": self.uri,
            "browser_url": self.browser_url,
        }


class ManagedServer:
    """A private Neo4j Community server on loopback, which outlives the program that starts it.

    Each `home` has its own server; the default is `ERG_HOME`, or else the user's data directory.
    `version` defaults to `DEFAULT_VERSION` for new data, and otherwise to the latest patch of the
    release that last opened it. `heap_mb` defaults to a third of the memory, at most 8 GiB.
    `settings` go into neo4j.conf, `plugins` are Maven artifacts named `group:artifact:version`,
    and `browser` also serves Neo4j Browser. Raises `InputError` for an unsupported option.
    """

    def __init__(
        self,
        home: Path | None = None,
        *,
        version: str | None = None,
        heap_mb: int | None = None,
        settings: Mapping[str, str] | None = None,
        plugins: Sequence[str] = (),
        browser: bool = False,
    ) -> None:
        if version is not None:
            parse_version(version)
        validate_settings(settings or {})
        if heap_mb is not None and heap_mb < MIN_HEAP_MB:
            raise InputError(f"Neo4j needs a heap of at least {MIN_HEAP_MB} MB; got {heap_mb}.")
        self.directory = Path(home or get_data_directory()).expanduser().resolve() / "managed-neo4j"
        self.version = version
        self.heap_mb = heap_mb
        self.settings = dict(settings or {})
        self.plugins = list(plugins)
        self.browser = browser
        self._password_file = self.directory / "password"
        # The password file has this name until the server first responds. While it does, the
        # database is unused, and may be incomplete.
        self._unused_password_file = self.directory / "password.unused"
        self._record_file = self.directory / "server.json"

    def start(self) -> Address:
        """Return the address once the server responds.

        A running server is reused, unless it lacks a requested option: then it is restarted,
        provided that no client is connected. Raises `DatabaseError` if the start fails, and
        `InputError` if the data belongs to a later release than `version`.
        """
        with lock_directory(self.directory):
            previous, running = self._read_record()
            address = None
            if previous and running and self._is_satisfied_by(previous):
                address = self._wait_until_ready(previous, running)
            return address or self._launch_server(previous, running)

    def stop(self) -> bool:
        """Stop the server and keep its data. Returns whether it was running."""
        # No lock: a start that hangs holds it, and must be stoppable.
        _, running = self._read_record()
        if running:
            with progress.track_step("Stopping Neo4j"):
                process.stop_process(running)
        return running is not None

    def get_status(self) -> Status:
        """Return the server's state, without starting it."""
        configuration, running = self._read_record()
        if not (configuration and running):
            return Status(False, self.directory, self._password_file)
        http_port = configuration.http_port
        return Status(
            True,
            self.directory,
            self._password_file,
            pid=running.pid,
            version=configuration.version,
            uri=configuration.uri,
            browser_url=f"http://{LOOPBACK}:{http_port}/browser/" if http_port else None,
        )

    def get_address(self) -> Address | None:
        """Return the address of the running server, or None, without starting it."""
        uri = self.get_status().uri
        if not (uri and self._password_file.exists()):
            return None
        return Address(uri, USER, self._password_file.read_text("utf-8").strip())

    def _read_record(self) -> tuple[Configuration | None, psutil.Process | None]:
        """Return the configuration of the last start, and its process if that still runs."""
        if not self._record_file.exists():
            return None, None
        configuration, pid = Configuration.from_record(json.loads(self._record_file.read_bytes()))
        return configuration, process.find_process(pid, self.directory, name="server")

    def _write_record(self, configuration: Configuration, pid: int) -> None:
        content = json.dumps(configuration.to_record(pid), indent=2)
        write_private_file(self._record_file, content.encode())

    def _is_satisfied_by(self, current: Configuration) -> bool:
        return (
            self.version in (None, current.version)
            and self.heap_mb in (None, current.heap_mb)
            and self.settings.items() <= current.settings.items()
            and set(self.plugins) <= set(current.plugins)
            and (current.http_port is not None or not self.browser)
        )

    def _launch_server(
        self, previous: Configuration | None, running: psutil.Process | None
    ) -> Address:
        # Downloads can fail, so they precede any change to a running server.
        version = self._choose_version(previous)
        jars = fetch_jars([f"org.neo4j:neo4j:{version}"])
        browser_jars = fetch_jars([BROWSER_ARTIFACT] if self.browser else [])
        plugin_jars = [jar for jar in fetch_jars(self.plugins) if jar not in jars]
        if previous and running and process.is_alive(running):
            self._stop_if_idle(previous, running)

        bolt_port, http_port = (previous.bolt_port, previous.http_port) if previous else (0, 0)
        configuration = Configuration(
            version,
            process.find_free_port(bolt_port),
            process.find_free_port(http_port) if self.browser else None,
            self.heap_mb,
            self.settings,
            self.plugins,
        )
        settings = configuration.render_settings()
        write_private_file(self.directory / "conf" / "neo4j.conf", settings.encode())
        self._install_plugins(plugin_jars)
        if not self._password_file.exists():
            self._prepare_first_start(jars)
        arguments = configuration.build_java_arguments([*jars, *browser_jars, *plugin_jars])
        arguments += [f"--home-dir={self.directory}", f"--config-dir={self.directory / 'conf'}"]

        modification_times = self._get_store_modification_times()
        child = process.start_java(self.directory, [*arguments, "--console-mode"], name="server")
        self._write_record(configuration, child.pid)
        try:
            if address := self._wait_until_ready(configuration, psutil.Process(child.pid)):
                return address
        except psutil.NoSuchProcess:
            pass
        if previous and self._get_store_modification_times() == modification_times:
            # The store was not opened, so it still belongs to the previous release.
            self._write_record(previous, child.pid)
        raise self._create_start_error("server")

    def _is_unused(self) -> bool:
        return self._unused_password_file.exists() and not self._password_file.exists()

    def _choose_version(self, previous: Configuration | None) -> str:
        if previous is None or self._is_unused():
            return self.version or DEFAULT_VERSION
        if self.version and parse_version(self.version)[:2] < parse_version(previous.version)[:2]:
            raise InputError(
                f"The data in {self.directory} belongs to Neo4j {previous.version}, and Neo4j "
                f"cannot downgrade to {self.version}. Set ERG_HOME to another directory for that "
                "version."
            )
        return self.version or get_latest_patch(previous.version)

    def _get_store_modification_times(self) -> dict[Path, int]:
        """Cover the store files and the transaction logs."""
        files = (self.directory / "data").glob("*/*/*")
        return {file: file.stat().st_mtime_ns for file in files}

    def _stop_if_idle(self, current: Configuration, running: psutil.Process) -> None:
        if current.bolt_port in process.list_ports(running, psutil.CONN_ESTABLISHED):
            raise DatabaseError(
                "The managed Neo4j is running with other options, and a client is connected to "
                "it. Wait for the client to finish, or run `erg server stop` first."
            )
        logger.info("Restarting the managed Neo4j with the new options.")
        self.stop()

    def _install_plugins(self, jars: Sequence[Path]) -> None:
        """Neo4j loads procedures only from its plugins directory."""
        plugin_directory = self.directory / "plugins"
        plugin_directory.mkdir(exist_ok=True)
        for installed in plugin_directory.glob("fetched-*.jar"):
            installed.unlink()
        for index, jar in enumerate(jars):
            shutil.copyfile(jar, plugin_directory / f"fetched-{index}-{jar.name}")

    def _prepare_first_start(self, jars: Sequence[Path]) -> None:
        data_directory = self.directory / "data"
        if data_directory.exists() and self._unused_password_file.exists():
            shutil.rmtree(data_directory)
        if data_directory.exists():
            raise DatabaseError(
                f"The managed Neo4j's password file, {self._password_file}, is missing. Restore "
                "it, or move its directory away to start with an empty database."
            )
        password = secrets.token_hex(16)
        write_private_file(self._unused_password_file, password.encode())
        # The performance data file would expose the arguments to monitoring tools.
        arguments = ["-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", *build_class_path(jars)]
        arguments += ["org.neo4j.cli.AdminTool", "dbms", "set-initial-password", password]
        with progress.track_step("Creating the database's password"):
            admin_tool = process.start_java(self.directory, arguments, name="admin")
            try:
                if admin_tool.wait():
                    raise self._create_start_error("admin")
            finally:
                admin_tool.kill()
                (self.directory / "admin.args").unlink()

    def _wait_until_ready(
        self, configuration: Configuration, running: psutil.Process
    ) -> Address | None:
        """Return the address once the server responds, or None if its process exits first."""
        if address := self._probe_server(configuration, running):
            return address
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        with progress.track_step(f"Starting Neo4j {configuration.version}"):
            while address is None and process.is_alive(running):
                if time.monotonic() > deadline:
                    raise DatabaseError(
                        f"The managed Neo4j did not respond within {START_TIMEOUT_SECONDS} s. See "
                        f"{self.directory / 'logs'}; `erg server stop` stops it."
                    )
                time.sleep(0.1)
                address = self._probe_server(configuration, running)
        return address

    def _probe_server(
        self, configuration: Configuration, running: psutil.Process
    ) -> Address | None:
        # Checked first, so that the password is not sent to another program on that port.
        expected_ports = {configuration.bolt_port, configuration.http_port} - {None}
        if not expected_ports <= process.list_ports(running, psutil.CONN_LISTEN):
            return None
        is_unused = self._is_unused()
        file = self._unused_password_file if is_unused else self._password_file
        address = Address(configuration.uri, USER, file.read_text("utf-8").strip())
        try:
            with (
                GraphDatabase.driver(address.uri, auth=(USER, address.password)) as driver,
                driver.session() as session,
            ):
                session.run("RETURN 1").consume()
        except AuthError:
            raise DatabaseError(
                f"The managed Neo4j rejects the password in {file}. If you changed the password, "
                "write the new one there."
            ) from None
        except Neo4jError as error:
            raise DatabaseError(
                f"The managed Neo4j is running, but its database is unavailable ({error.code}). "
                f"See {self.directory / 'logs' / 'debug.log'}."
            ) from None
        except DriverError:
            return None
        if is_unused:
            file.replace(self._password_file)
        return address

    def _create_start_error(self, name: str) -> DatabaseError:
        log_file = self.directory / "logs" / f"{name}.out"
        output = log_file.read_text("utf-8", errors="replace")
        # Java prints the root cause last.
        causes = re.findall(r"(?:Exception: | ERROR +|Error: )(.+)", output)
        cause = f" {causes[-1].strip().rstrip('.')}." if causes else ""
        return DatabaseError(f"The managed Neo4j did not start.{cause} See {log_file}.")
