"""The settings and Java arguments for each release of Neo4j, and their record in server.json."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..errors import DatabaseError, InputError

LTS_VERSION = "5.26.30"
DEFAULT_VERSION = "2026.08.1"
"""The newest release that is tested, and the one for new data directories."""
BROWSER_ARTIFACT = "org.neo4j.client:neo4j-browser:5.24.0"
LOOPBACK = "127.0.0.1"
MIN_HEAP_MB = 256
_RECORD_FORMAT = 1


@dataclass(frozen=True)
class Configuration:
    """The options of one server start."""

    version: str
    bolt_port: int
    http_port: int | None = None
    """The port of Neo4j Browser, if it is served."""
    heap_mb: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    plugins: list[str] = field(default_factory=list)

    @property
    def uri(self) -> str:
        return f"bolt://{LOOPBACK}:{self.bolt_port}"

    def to_record(self, pid: int) -> dict[str, Any]:
        """Return the content of server.json for the process `pid`."""
        return {
            "format": _RECORD_FORMAT,
            "pid": pid,
            "version": self.version,
            "bolt_port": self.bolt_port,
            "http_port": self.http_port,
            "heap_mb": self.heap_mb,
            "settings": self.settings,
            "plugins": self.plugins,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> tuple[Self, int]:
        """Decode server.json into the configuration and the process id.

        Raises `DatabaseError` for a record of a later format. One without `format` has format 1.
        """
        if (record_format := record.get("format", 1)) != _RECORD_FORMAT:
            raise DatabaseError(
                f"The managed Neo4j's server.json has format {record_format}, and this version of "
                f"erg reads format {_RECORD_FORMAT}. Upgrade erg-graphdb."
            )
        configuration = cls(
            version=record["version"],
            bolt_port=record["bolt_port"],
            http_port=record["http_port"],
            heap_mb=record["heap_mb"],
            settings=record["settings"],
            plugins=record["plugins"],
        )
        return configuration, record["pid"]

    def render_settings(self) -> str:
        """Return the content of neo4j.conf."""
        settings = self._get_default_settings() | self.settings | self._get_privacy_settings()
        return "".join(f"{key}={value}\n" for key, value in settings.items())

    def build_java_arguments(self, jars: Sequence[Path]) -> list[str]:
        """Return the JVM options, the class path and the main class."""
        # Java sizes the heap, because it knows a container's memory limit. A million labels in
        # one transaction need over 4 GiB, which is a third of a 16 GB machine.
        default_heap = ["-XX:MaxRAMPercentage=33", "-XX:ErgoHeapSizeLimit=8g"]
        open_packages = ("java.nio", "java.io", "sun.nio.ch", "java.util.concurrent")
        is_lts = parse_version(self.version) < (2025,)
        return [
            *([f"-Xmx{self.heap_mb}m"] if self.heap_mb else default_heap),
            "-XX:+UseG1GC",
            # An idle server releases memory. One that runs out exits, and can be restarted.
            "-XX:G1PeriodicGCInterval=300000",
            "-XX:+ExitOnOutOfMemoryError",
            "-XX:+UnlockExperimentalVMOptions",
            "-XX:+TrustFinalNonStaticFields",
            "--enable-native-access=ALL-UNNAMED",
            "-Dio.netty.tryReflectionSetAccessible=true",
            *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in open_packages),
            *build_class_path(jars),
            f"org.neo4j.server.{'CommunityEntryPoint' if is_lts else 'Neo4jCommunity'}",
        ]

    def _get_default_settings(self) -> dict[str, str]:
        settings = {
            # Otherwise the transaction logs grow larger than the data.
            "db.tx_log.preallocate": "false",
            "db.tx_log.rotation.retention_policy": "keep_none",
            "internal.dbms.bolt.netty_server_shutdown_quiet_period": "0",
        }
        if parse_version(self.version) >= (2026, 2):
            # As in the packaged servers of these releases.
            settings["db.query.default_language"] = "CYPHER_25"
        return settings

    def _get_privacy_settings(self) -> dict[str, str]:
        """Loopback only, authentication, and no telemetry."""
        settings = {
            "server.default_listen_address": LOOPBACK,
            "server.default_advertised_address": LOOPBACK,
            "server.bolt.listen_address": f"{LOOPBACK}:{self.bolt_port}",
            "server.bolt.advertised_address": f"{LOOPBACK}:{self.bolt_port}",
            "server.http.enabled": "true" if self.http_port else "false",
            "server.https.enabled": "false",
            "dbms.security.auth_enabled": "true",
        }
        if self.http_port:
            settings["server.http.listen_address"] = f"{LOOPBACK}:{self.http_port}"
            settings["server.http.advertised_address"] = f"{LOOPBACK}:{self.http_port}"
        return settings | get_telemetry_settings(self.version)


def get_telemetry_settings(version: str) -> dict[str, str]:
    """Return the settings that disable all reporting. An unknown key would stop the server."""
    keys = ["dbms.usage_report.enabled", "client.allow_telemetry", "server.bolt.telemetry.enabled"]
    if parse_version(version) >= (2025, 11):
        keys.append("dbms.fleet_manager.enabled")
    if parse_version(version) >= (2026, 5):
        keys.append("server.fleet_discovery.enabled")
    return dict.fromkeys(keys, "false")


def validate_settings(settings: Mapping[str, str]) -> None:
    """Raise `InputError` if `settings` would override a privacy setting."""
    fixed = Configuration(DEFAULT_VERSION, bolt_port=1, http_port=2)._get_privacy_settings()
    if conflicts := sorted(fixed.keys() & settings.keys()):
        raise InputError(
            f"The managed server stays private to this machine, so {conflicts[0]} cannot be set. "
            "For that, run your own server and set NEO4J_URI."
        )


def parse_version(version: str) -> tuple[int, ...]:
    """Return a version's numbers. Raises `InputError` unless its telemetry settings are known.

    >>> parse_version("2026.08.1")
    (2026, 8, 1)
    """
    numbers = _split_version(version) if re.fullmatch(r"\d+\.\d+\.\d+", version) else ()
    if not _split_version(LTS_VERSION)[:2] <= numbers[:2] <= _split_version(DEFAULT_VERSION)[:2]:
        raise InputError(
            f"The managed server runs Neo4j releases from 5.26.0 to {DEFAULT_VERSION}, named in "
            f"full; got {version!r}. For another, run your own server and set NEO4J_URI."
        )
    return numbers


def get_latest_patch(version: str) -> str:
    """Return the latest known patch release in the series of `version`.

    >>> get_latest_patch("5.26.3") == LTS_VERSION, get_latest_patch("2025.10.1")
    (True, '2025.10.1')
    """
    series = parse_version(version)[:2]
    known = [each for each in (LTS_VERSION, DEFAULT_VERSION) if parse_version(each)[:2] == series]
    return max([version, *known], key=parse_version)


def build_class_path(jars: Sequence[Path]) -> list[str]:
    return ["-cp", os.pathsep.join(map(str, jars))]


def _split_version(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
