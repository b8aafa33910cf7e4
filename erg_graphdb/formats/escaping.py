"""Escaping of CSV text that a spreadsheet would evaluate as a formula (CWE-1236)."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_START = r"(?:\s*[=+\-@]|[\t\r])"
# A signed number or an @handle has no operator or call, so it stays unchanged and can be joined.
_INERT = r"^(?:[+-]\d[\d ]*(?:\.\d+)?|@[\pL\pN_.]+)$"
# Version 0.1 also escaped text that resembles a comment.
_ESCAPED = rf"^'+(?:{_FORMULA_START}|[#%]{{2}}|[#%](?:\s|$))"


def escape_formulas(text: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each formula, and to text that `unescape_formulas` would change.

    >>> escape_formulas(pa.array(["=A1", "-2+3", "'=A1", "+3247", "@bob"])).to_pylist()
    ["'=A1", "'-2+3", "''=A1", '+3247', '@bob']
    """
    needs_escape = pc.and_not(
        pc.match_substring_regex(text, f"^{_FORMULA_START}|{_ESCAPED}"),
        pc.match_substring_regex(text, _INERT),
    )
    if not pc.any(needs_escape).as_py():
        return text
    return pc.if_else(needs_escape, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Undo `escape_formulas`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    is_escaped = pc.match_substring_regex(text, _ESCAPED)
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(text, 1), text)
