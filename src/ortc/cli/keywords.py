"""Library messages name Python keywords, in backticks. The commands show them as flags."""

import ast
import re
from collections.abc import Mapping


def show_as_flags(message: str, flags: Mapping[str, str]) -> str:
    """Turn `take` into --take, and `value_range=(0, 1)` into --range 0:1.

    `flags` maps a keyword to its flag, or a whole form, such as "size=None", to its spelling.
    Other text in backticks stays as it is.
    """

    def replace(match: re.Match[str]) -> str:
        form, keyword, value = match.groups()
        if form in flags:
            return flags[form]
        if keyword not in flags:
            return match[0]
        flag = flags[keyword]
        try:
            node = ast.parse(value, mode="eval").body
        except (SyntaxError, ValueError):
            return match[0]
        if value == "True":
            return flag
        return f"{flag} {_quoted(_spell(node, ':' if flag.endswith('range') else ','))}"

    return re.sub(r"`((\w+)(?:=([^`]+))?)`", replace, message)


def _spell(node: ast.expr | None, separator: str) -> str:
    """A Python value as it is typed after a flag."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Tuple(items) | ast.List(items):
            return separator.join(_spell(item, separator) for item in items)
        case ast.Dict([key], [value]):
            return f"{_spell(key, separator)}={_spell(value, separator)}"
    return ast.unparse(node) if node else ""


def _quoted(word: str) -> str:
    """Double quotes are the ones that cmd, PowerShell and sh share.

    Nothing keeps all three from acting on the characters that become "?".
    """
    if re.fullmatch(r"[\w.,:=/+-]+", word):
        return word
    return '"' + re.sub(r'["$`%!\\“”„]', "?", word) + '"'
