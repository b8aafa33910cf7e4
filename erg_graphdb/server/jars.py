"""Jars from a Maven repository, downloaded once into the user's cache directory."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import requests
from jgo.constants import MAVEN_CENTRAL_URL
from jgo.maven import Artifact, Dependency, MavenContext, PythonResolver
from requests.adapters import HTTPAdapter, Retry

from .. import progress
from ..errors import DatabaseError, InputError
from ..parallel import map_buffered
from .files import get_cache_directory, lock_directory, write_private_file

logger = logging.getLogger(__name__)

_CONNECTION_COUNT = 8


def fetch_jars(coordinates: Sequence[str], *, cache: Path | None = None) -> list[Path]:
    """Return the jars of `group:artifact:version` coordinates and of all their dependencies.

    Raises `InputError` for a malformed coordinate, and `DatabaseError` if a download fails.
    """
    if not coordinates:
        return []
    cache = cache or get_cache_directory() / "maven"
    manifest = cache / f"{hashlib.sha256(' '.join(coordinates).encode()).hexdigest()[:16]}.jars"
    # A complete cache needs no lock, so it can be read-only.
    if manifest.exists():
        jars = [cache / line for line in manifest.read_text("utf-8").splitlines()]
        if all(jar.exists() for jar in jars):
            return jars
    with lock_directory(cache):
        jars = _download_jars(coordinates, cache)
        lines = "\n".join(str(jar.relative_to(cache)) for jar in jars)
        write_private_file(manifest, lines.encode())
        return jars


def _download_jars(coordinates: Sequence[str], cache: Path) -> list[Path]:
    resolver = _VerifyingResolver(os.environ.get("ERG_MAVEN_URL") or MAVEN_CENTRAL_URL)
    context = MavenContext(resolver=resolver, repo_cache=cache)
    dependencies = [_parse_dependency(context, coordinate) for coordinate in coordinates]
    logger.info(f"Fetching {', '.join(coordinates)} into {cache}. This happens once.")
    jars = []
    with resolver.session:
        with progress.track_step("Listing the jars"):
            direct, transitive = resolver.resolve(dependencies)
        artifacts = [each.artifact for each in (*direct, *transitive) if each.type == "jar"]
        with progress.track_step("Downloading the jars", len(artifacts)) as advance:
            for jar in map_buffered(Artifact.resolve, artifacts, _CONNECTION_COUNT):
                jars.append(jar)
                advance(1)
    return jars


def _parse_dependency(context: MavenContext, coordinate: str) -> Dependency:
    parts = coordinate.split(":")
    if len(parts) != 3:
        raise InputError(f"A Maven artifact is named group:artifact:version; got {coordinate!r}.")
    group, artifact, version = parts
    return Dependency(context.project(group, artifact).at_version(version).artifact())


class _VerifyingResolver(PythonResolver):
    """jgo's own download is neither atomic nor checksummed, so it can cache a truncated file."""

    def __init__(self, repository_url: str) -> None:
        super().__init__()
        self.repository_url = repository_url.rstrip("/")
        self.session = requests.Session()
        retry = Retry(total=3, backoff_factor=0.3, status_forcelist=(429, 500, 502, 503, 504))
        self.session.mount(self.repository_url, HTTPAdapter(max_retries=retry))

    def download(self, artifact: Artifact) -> Path:
        path = f"{artifact.component.path_prefix.as_posix()}/{artifact.filename}"
        content = self._fetch_file(path)
        checksum = hashlib.sha1(content).hexdigest().encode()
        if checksum not in self._fetch_file(f"{path}.sha1").lower():
            raise DatabaseError(f"{artifact.filename} has a wrong checksum. Run the command again.")
        assert artifact.cached_path
        write_private_file(artifact.cached_path, content)
        return artifact.cached_path

    def _fetch_file(self, path: str) -> bytes:
        # The repository's URL may contain a password, so no message or traceback repeats it.
        name = Path(path).name
        try:
            response = self.session.get(f"{self.repository_url}/{path}", timeout=30)
        except requests.RequestException as error:
            raise DatabaseError(
                f"Could not download {name} ({type(error).__name__}). Check the network and run "
                "the command again: it resumes. ERG_MAVEN_URL names a mirror of Maven Central, "
                "and NEO4J_URI your own server."
            ) from None
        if not response.ok:
            raise DatabaseError(
                f"The Maven repository does not serve {name} (HTTP {response.status_code})."
            )
        return response.content
