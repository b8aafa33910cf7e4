"""Filters on node and relationship properties: parsing, typing and translation to Cypher.

In Cypher, values of different types never match, and neither do equal instants in different time
zones. So each comparison converts the stored value to the type of its operand first.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

from ..errors import InputError
from .templates import escape_name

type Filter = str | tuple[str, str, Any] | tuple[str, str]
type Bind = Callable[[Any], str]
"""Takes a value, and returns the Cypher expression that stands for it."""

_ORDERINGS = ("<=", ">=", "<", ">")
_LIST_OPERATORS = ("IN", "NOT IN")
_NULL_OPERATORS = ("IS NULL", "IS NOT NULL")
_OPERATORS = {"!=": "<>", "==": "="} | {
    name: name for name in ("<>", "=", *_ORDERINGS, *_LIST_OPERATORS, *_NULL_OPERATORS)
}
_CONSTRUCTORS = {
    "ZONED DATETIME": "datetime",
    "LOCAL DATETIME": "localdatetime",
    "DATE": "date",
    "ZONED TIME": "time",
    "LOCAL TIME": "localtime",
}
_TIME_CONSTRUCTORS = ("time", "localtime")

_QUOTED = re.compile(r"""(?<![^\s=<>\[(,])(['"`]).*?\1(?![^\s,\])=<>!])""")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COMPARISON = re.compile(
    r"""(?P<property>[^<>=]+?)(?:
        \s*(?P<symbol><=|>=|<>|!=|==|=|<|>)\s*(?P<value>[^<>=]+)
        | \s+(?P<membership>(?:NOT\s+)?IN)\s*[\[(](?P<items>.+)[\])]
        | \s+(?P<nullness>IS\s+(?:NOT\s+)?NULL))""",
    re.VERBOSE | re.IGNORECASE,
)
_SYNTAX = (
    "Write a property, one of = != < <= > >= and a value, as in 'duration >= 30'; or "
    "'kind IN [call, sms]'; or 'end IS NULL'. Join whole comparisons with OR, and quote a value "
    "that contains an operator."
)

_ISO_TIME = r"[0-9]{2}:[0-9:.]+(Z|[-+][0-9:]+)?"
_ISO_DATETIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_ISO_TIME})?"
# Nanoseconds from midnight UTC. A conversion to a UTC time would wrap, and so change the order.
_TIME_AS_NUMBER = (
    "[t IN [{}] | (3600 * t.hour + 60 * t.minute + t.second - t.offsetSeconds) * 1000000000"
    " + t.nanosecond][0]"
)
# Each gives null for a value that cannot be converted. @ stands for the value.
_CONVERSIONS = {
    "text": "toStringOrNull(@)",
    "a boolean": "toBooleanOrNull(@)",
    "a number": (
        "CASE WHEN @ IS :: INTEGER | FLOAT THEN @"
        " WHEN toStringOrNull(@) =~ '[-+]?[0-9]{1,18}' THEN toInteger(@) ELSE toFloatOrNull(@) END"
    ),
    "a date": (
        "CASE WHEN @ IS NULL THEN null"
        " WHEN @ IS :: ZONED DATETIME THEN datetime({datetime: @, timezone: 'Z'})"
        " WHEN @ IS :: LOCAL DATETIME | DATE"
        f" OR toStringOrNull(@) =~ '{_ISO_DATETIME}'"
        " THEN datetime({datetime: datetime(replace(toString(@), ' ', 'T')), timezone: 'Z'}) END"
    ),
    "a time": _TIME_AS_NUMBER.format(
        f"CASE WHEN toStringOrNull(@) =~ '{_ISO_TIME}' THEN time(toString(@)) END"
    ),
}


@dataclass(frozen=True)
class Comparison:
    """One test of one property."""

    property: str
    operator: str
    value: Any = None
    """A JSON scalar; a tuple of them for IN and NOT IN; None for IS [NOT] NULL."""
    constructor: str = ""
    """The name of the Cypher function for the property's temporal type, if it has one."""

    def get_operands(self) -> tuple[Any, ...]:
        """Return the values that the property is compared with."""
        if self.operator in _NULL_OPERATORS:
            return ()
        return self.value if self.operator in _LIST_OPERATORS else (self.value,)

    def get_operand_type(self) -> str:
        """Return the type that stored values are converted to, as it reads in a message."""
        if self.constructor:
            return "a time" if self.constructor in _TIME_CONSTRUCTORS else "a date"
        operand = self.get_operands()[0]
        if isinstance(operand, bool):
            return "a boolean"
        return "text" if isinstance(operand, str) else "a number"

    def build_converted_property(self, variable: str) -> str:
        """Return Cypher for the property of `variable` in the operand's type, or else null."""
        value = f"{variable}.{escape_name(self.property)}"
        return _CONVERSIONS[self.get_operand_type()].replace("@", value)

    def build_operand(self, bind: Bind) -> str:
        """Return Cypher for the right-hand side. Temporal values are converted to UTC."""
        is_list = self.operator in _LIST_OPERATORS
        if not self.constructor:
            return bind(list(self.value) if is_list else self.value)
        template = "datetime({{datetime: datetime({}), timezone: 'Z'}})"
        if self.constructor in _TIME_CONSTRUCTORS:
            template = _TIME_AS_NUMBER.format("time({})")
        instants = ", ".join(template.format(bind(text)) for text in self.get_operands())
        return f"[{instants}]" if is_list else instants

    def build_predicate(self, variable: str, bind: Bind) -> str:
        """Return the Cypher predicate on `variable`."""
        # The operator comes from a stored record, and enters the query unescaped.
        if self.operator not in _OPERATORS.values():
            raise InputError(f"The filter on {self.property!r} is corrupt. Attach the graph again.")
        if self.operator in _NULL_OPERATORS:
            return f"{variable}.{escape_name(self.property)} {self.operator}"
        left, right = self.build_converted_property(variable), self.build_operand(bind)
        if self.operator == "NOT IN":
            return f"NOT {left} IN {right}"
        return f"{left} {self.operator} {right}"


@dataclass(frozen=True)
class Condition:
    """A filter: it holds if any of its comparisons does."""

    comparisons: tuple[Comparison, ...]

    @property
    def properties(self) -> tuple[str, ...]:
        """The names of the properties that it reads."""
        return tuple(comparison.property for comparison in self.comparisons)

    def build_predicate(self, variable: str, bind: Bind) -> str:
        """Return the Cypher predicate on `variable`. Every value passes through `bind`."""
        predicates = (comparison.build_predicate(variable, bind) for comparison in self.comparisons)
        return f"({' OR '.join(predicates)})"

    def to_record(self) -> dict[str, Any]:
        """Return the stored form: one comparison as in format 1, several under the key `any`."""
        records = [
            {
                "property": each.property,
                "operator": each.operator,
                "value": list(each.value) if isinstance(each.value, tuple) else each.value,
                "constructor": each.constructor,
            }
            for each in self.comparisons
        ]
        return records[0] if len(records) == 1 else {"any": records}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Decode what `to_record` returned, in this or an earlier release."""
        return cls(
            tuple(
                Comparison(
                    each["property"],
                    each["operator"],
                    tuple(each["value"]) if isinstance(each["value"], list) else each["value"],
                    each["constructor"],
                )
                for each in record.get("any", [record])
            )
        )


def parse_filters(filters: Filter | Iterable[Filter]) -> list[list[Comparison]]:
    """Return the alternatives of each filter, with their values not yet converted.

    Raises `InputError` for a filter with invalid syntax.

    >>> [(each.property, each.operator, each.value)
    ...  for each in parse_filters("kind in [call, 'a, b'] or end IS NULL or age!=3")[0]]
    [('kind', 'IN', ('call', 'a, b')), ('end', 'IS NULL', None), ('age', '<>', '3')]
    """
    is_single = isinstance(filters, str) or (
        isinstance(filters, tuple) and len(filters) > 1 and _find_operator(filters[1])
    )
    entries: Iterable[Any] = [filters] if is_single else filters
    return [
        _parse_text(each) if isinstance(each, str) else [_parse_tuple(each)] for each in entries
    ]


def convert_operands(comparison: Comparison, property_types: Collection[str]) -> Comparison:
    """Convert a parsed comparison's values to suit the Cypher types that its property has.

    Raises `InputError` if they suit none of `property_types`.
    """
    operands = comparison.get_operands()
    if not operands:
        return comparison
    texts = [each.isoformat() if hasattr(each, "isoformat") else str(each) for each in operands]
    constructor = next((name for key, name in _CONSTRUCTORS.items() if key in property_types), "")
    # Numbers loaded from CSV are often stored as text, where '100' sorts before '30'.
    is_numeric = not {"INTEGER", "FLOAT"}.isdisjoint(property_types) or (
        "STRING" in property_types
        and (comparison.operator in _ORDERINGS or isinstance(operands[0], Real))
    )
    values: list[Any]
    if constructor:
        values = [text.replace(" ", "T") for text in texts]
    elif is_numeric and all(map(_NUMBER.fullmatch, texts)):
        values = [_parse_number(text) for text in texts]
    elif "BOOLEAN" in property_types and {text.lower() for text in texts} <= {"true", "false"}:
        values = [text.lower() == "true" for text in texts]
    elif "STRING" in property_types:
        values = texts
    else:
        raise InputError(
            f"The property {comparison.property!r} is of type "
            f"{' or '.join(sorted(property_types)).lower()}, and cannot be compared with "
            f"{comparison.value!r}."
        )
    value = tuple(values) if comparison.operator in _LIST_OPERATORS else values[0]
    return replace(comparison, value=value, constructor=constructor)


def _parse_number(text: str) -> int | float:
    is_integer = text.lstrip("+-").isdigit() and abs(int(text)) < 2**63
    return int(text) if is_integer else float(text)


def _find_operator(spelling: object) -> str | None:
    return _OPERATORS.get(" ".join(str(spelling).upper().split()))


def _parse_tuple(parts: Any) -> Comparison:
    if isinstance(parts, tuple | list) and len(parts) in (2, 3):
        name, operator = parts[0], _find_operator(parts[1])
        value: Any = parts[2] if len(parts) == 3 else None
        is_list = isinstance(value, Collection) and not isinstance(value, str)
        if operator in _NULL_OPERATORS:
            return Comparison(name, operator)
        if operator in _LIST_OPERATORS:
            if is_list and len(value) and all(item is not None for item in value):
                return Comparison(name, operator, tuple(value))
        elif operator and value is not None and not is_list:
            return Comparison(name, operator, value)
    raise InputError(f"{parts!r} is not a filter. {_SYNTAX}")


def _parse_text(text: str) -> list[Comparison]:
    # Quoted parts are replaced by their numbers, so that no operator is found inside them.
    literals: list[str] = []

    def mask(match: re.Match[str]) -> str:
        literals.append(match[0][1:-1])
        return f"\0{len(literals) - 1}\0"

    def unmask(token: str) -> str:
        if match := re.fullmatch("\0(\\d+)\0", token.strip()):
            return literals[int(match[1])]
        if "\0" in token or not token.strip():
            raise InputError(f"{text!r} is not a filter. {_SYNTAX}")
        return token.strip()

    comparisons = []
    for part in re.split(r"(?i)\s+OR\s+", _QUOTED.sub(mask, text)):
        match = _COMPARISON.fullmatch(part.strip())
        if not match or re.search(r"(?i)\sAND\s.*\s(IS|IN)\b", part):
            if re.search(r"(?i)\sAND\s|[<>=].*[^<>=].*[<>=]", part):
                raise InputError(
                    f"The filter {text!r} holds more than one comparison. Give each that must "
                    "hold as a separate filter, or quote the value."
                )
            raise InputError(f"{text!r} is not a filter. {_SYNTAX}")
        value: Any = match["value"] and unmask(match["value"])
        if match["items"]:
            value = [unmask(item) for item in match["items"].split(",")]
        operator = match["symbol"] or match["membership"] or match["nullness"]
        comparisons.append(_parse_tuple((unmask(match["property"]), operator, value)))
    return comparisons
