"""Python values as the text of configuration keys. The engine alone knows which keys there are, and what they allow."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping

from .errors import Error

REGEX_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s"}


class Raw(str):
    """A value as a configuration file would have it, in which `%(key)s`, quotes and comments keep their meaning."""


def setting(key: str, value: object) -> str:
    """The `KEY=VALUE` of `--set`."""
    try:
        return f"{key}={value if isinstance(value, Raw) else _text(key.lower(), value).replace('%', '%%')}"
    except ValueError as error:
        raise Error(f"{key}: {error}") from None


def _text(key: str, value: object) -> str:
    if isinstance(value, re.Pattern) or key.endswith(("lines", "text", "pattern")):
        return regex(value)
    if isinstance(value, Mapping):
        if key not in ("tags", "foreach"):
            raise ValueError("only tags and forEach take a dict; give a value or a list")
        return _names(value, takes_lists=key == "foreach")
    if key == "shortcuts" and isinstance(value, bool):
        return "on" if value else "off"
    items = items_of(value)
    if not items and not key.startswith("skip"):
        raise ValueError("the list is empty; leave the key out, or give None, to get its default")
    if key in ("gdbinitstrings", "killstrs"):
        return "; ".join(items)
    if key == "command" or key.endswith(("script", "cmd")):
        return value if isinstance(value, str) else shlex.join(items)
    if key.endswith("file"):
        if len(items) > 1 and key != "outputfile":
            raise ValueError("it takes one path, not a list")
        return "\n".join(map(_quoted, items))
    if key in ("tags", "foreach"):
        return ";".join(items) if key == "foreach" else ",".join(items)
    if key.startswith(("only", "skip", "detectfunction", "sharedfiles")) and not key.endswith("ranks"):
        return ",".join(_glob(item, keeps_commas=not isinstance(value, str)) for item in items)
    for item in items:
        _refuse(item, "#;\n", "which a configuration takes for the value's end; give a list, or carolfi.Raw(text)")
    return ",".join(items)


def items_of(value: object) -> list[str]:
    """One value, or each of a collection. A set is sorted, so that its campaign can be resumed."""
    if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
        return [_scalar(value)]
    items = [_scalar(item) for item in value]
    return sorted(items) if isinstance(value, (set, frozenset)) else items


def _scalar(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if hasattr(value, "__float__") and not isinstance(value, Iterable):
        return str(value)
    raise ValueError(f"{value!r} is no text, number, bool or path; convert it to one")


def _refuse(text: str, characters: str, why: str) -> None:
    for character in characters:
        if character in text:
            raise ValueError(f"{text!r} holds {character!r}, {why}")


def _quoted(text: str) -> str:
    """In quotes, if the engine would otherwise trim it or see syntax in it."""
    _refuse(text, "\n", "which would make two values of it; give a list")
    if not re.search(r"""^[\s"']|\s$|[#;=]""", text):
        return text
    quote = "'" if '"' in text else '"'
    _refuse(text, quote, "beside the other kind of quote; remove one kind")
    return quote + text + quote


def _glob(pattern: str, keeps_commas: bool) -> str:
    """Such as `max<int, int>`, whose comma must not start another pattern."""
    special = r"[#;,]" if keeps_commas else r"[#;]"
    return re.sub(
        rf"\\.|\[.*?\]|\{{.*?\}}|({special})", lambda found: f"[{found[1]}]" if found[1] else found[0], pattern
    )


def _names(names: Mapping[object, object], takes_lists: bool) -> str:
    pairs = []
    for key, value in names.items():
        name, values = _scalar(key), items_of(value) if takes_lists else [_scalar(value)]
        for text in [name, *values]:
            _refuse(text, ",;", "which no tag may; replace it")
        _refuse(name, "=\n", "which no tag's name may; replace it")
        pairs.append(f"{name}={','.join(map(_quoted, values))}")
    return (";" if takes_lists else ",").join(pairs)


def regex(value: object) -> str:
    """The same expression in one line that has nothing to trim or unquote, and nothing that looks like a comment."""
    flags = ""
    if isinstance(value, re.Pattern):
        if value.flags & re.VERBOSE or (value.flags & re.ASCII and isinstance(value.pattern, str)):
            raise ValueError("the flags re.VERBOSE and re.ASCII cannot be passed on; write the expression without them")
        flags = "".join(letter for flag, letter in REGEX_FLAGS.items() if value.flags & flag)
        value = value.pattern
    if not isinstance(value, (str, bytes)):
        raise ValueError(f"{value!r} is no regular expression; give one string, with | between alternatives")
    text = os.fsdecode(value)
    if re.search(r"\(\?[a-zA-Z]*x", text) and re.search("[#\n]", text):
        raise ValueError("a verbose expression cannot be passed on; write it without (?x)")
    # A backslash and what follows it are one token, so that `\\` is passed over.
    text = re.sub(
        r"""\\?(\n|\s\Z)|(\A[\s"']|(?<=\s)[#;])|\\.""",
        lambda found: rf"\x{{{ord(bare):x}}}" if (bare := found[1] or found[2]) else found[0],
        text,
    )
    return f"(?{flags}){text}" if flags else text
