"""Where a database is, and how to authenticate. No password enters a message or a pickle."""

import os
import re
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ..errors import InputError
lazy from ..server import ManagedServer

_URI = re.compile(
    r"(?P<address>(bolt|neo4j)(\+s|\+ssc)?://([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?)/?(\?[\w.=&%-]*)?"
)
_CREDENTIAL = re.compile(r"@|[?&;][^=]*(user|pass|pwd|secret|token|auth|cred)", re.IGNORECASE)

_passwords: dict[tuple[str, str], str] = {}


@dataclass(frozen=True)
class ConnectionConfig:
    """The settings of a connection. A pickle omits the password; see `resolve_password`.

    Raises `InputError` if `uri` is malformed or contains credentials.
    """

    uri: str
    user: str
    password: str | None = field(repr=False)
    database: str | None = None
    read_only: bool = False
    is_managed: bool = False
    """Whether the server is the managed one."""
    bookmarks: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    """The transactions that a cluster member must have applied before it serves a read."""
    is_password_omitted: bool = False

    def __post_init__(self) -> None:
        # An invalid URI can hold a password anywhere, so no message repeats it.
        if _CREDENTIAL.search(self.uri):
            raise InputError(
                "A Neo4j URI cannot contain a user or a password: set NEO4J_USERNAME and "
                "NEO4J_PASSWORD instead."
            )
        if not _URI.fullmatch(self.uri):
            raise InputError(
                "The Neo4j URI is invalid. It is a scheme, a host and optionally a port, such as "
                "bolt://localhost:7687 or neo4j+s://example.com; NEO4J_DATABASE names the database."
            )

    @classmethod
    def from_environment(
        cls,
        uri: str | None = None,
        *,
        user: str | None = None,
        password: str | None = None,
        database: str | None = None,
        read_only: bool = False,
    ) -> Self:
        """Complete the arguments from the `NEO4J_*` variables.

        Without `uri` or `NEO4J_URI`, this starts the managed server. The variables are ignored if
        `NEO4J_URI` names another server than `uri`.
        """
        uri = (uri or os.environ.get("NEO4J_URI", "")).strip()
        variables = _get_variables(uri)
        if is_managed := not uri:
            address = ManagedServer().start()
            uri = address.uri
            variables = {"NEO4J_USERNAME": address.user, "NEO4J_PASSWORD": address.password}
        return cls(
            uri,
            user or variables.get("NEO4J_USERNAME", "neo4j"),
            variables.get("NEO4J_PASSWORD") if password is None else password,
            database or variables.get("NEO4J_DATABASE"),
            read_only,
            is_managed,
        )

    @property
    def address(self) -> str:
        """The URI without its routing context, for messages."""
        return self.uri.partition("?")[0]

    def remember_password(self) -> None:
        """Let copies that are unpickled in this process use the password, once it is verified."""
        if self.password is not None:
            _passwords[self.uri, self.user] = self.password

    def resolve_password(self) -> Self:
        """Return a copy with the password that pickling omitted, from this process's environment.

        Raises `InputError` if there is none for this server.
        """
        if not self.is_password_omitted:
            return self
        user, password = self.user, _passwords.get((self.uri, self.user))
        if password is None and (managed := ManagedServer().get_address()):
            password = managed.password if managed.uri == self.uri else None
        if password is None:
            variables = _get_variables(self.uri)
            user, password = variables.get("NEO4J_USERNAME", user), variables.get("NEO4J_PASSWORD")
        if password is None:
            raise InputError(
                f"This process has no password for Neo4j at {self.address}: a pickle contains "
                "none. Set NEO4J_PASSWORD in the environment of each Dask worker (with NEO4J_URI "
                "unset or the same), or use a tls:// cluster, which receives it encrypted."
            )
        return replace(self, user=user, password=password, is_password_omitted=False)

    def reduce_with_credentials(self) -> tuple[Any, ...]:
        """Like `__reduce__`, but with the password: only for an encrypted channel."""
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    def __reduce__(self) -> tuple[Any, ...]:
        is_omitted = self.is_password_omitted or self.password is not None
        return replace(
            self, password=None, is_password_omitted=is_omitted
        ).reduce_with_credentials()


def _get_variables(uri: str) -> dict[str, str]:
    """Return the non-empty environment variables, unless they belong to another server."""
    variables = {name: value for name, value in os.environ.items() if value}
    return variables if variables.get("NEO4J_URI", uri).strip() == uri else {}
