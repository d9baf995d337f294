"""Library messages name Python keywords, in backticks. The commands show them as flags."""

import re
from collections.abc import Mapping

_MENTION = re.compile(
    r"`(?P<whole>(?P<keyword>\w+)(?:=(?:\{(?P<key>[^`]+): )?(?P<value>[^`]+?)\}?)?)`"
)


def show_as_flags(message: str, flags: Mapping[str, str]) -> str:
    """Turn `take` into --take, `take='d0'` into --take d0, and `feed={'x': 1}` into --feed x=1.

    `flags` maps a keyword to its flag, or a whole mention, such as "size=None", to its spelling.
    Other text in backticks stays as it is.
    """

    def replace(match: re.Match[str]) -> str:
        if match["whole"] in flags:
            return flags[match["whole"]]
        if match["keyword"] not in flags:
            return match[0]
        typed = "=".join(map(_typed, filter(None, match.group("key", "value"))))
        return flags[match["keyword"]] + (f" {_quoted(typed)}" if typed else "")

    return _MENTION.sub(replace, message)


def _typed(value: str) -> str:
    """Text without its quotes, or a tuple without its brackets."""
    return value[1:-1] if value[0] in "'\"" else re.sub("[() ]", "", value)


def _quoted(word: str) -> str:
    """Double quotes are the ones that cmd, PowerShell and sh share.

    Nothing keeps all three from acting on the characters that become "?".
    """
    if re.fullmatch(r"[\w.,:=/+-]+", word):
        return word
    return '"' + re.sub(r'["$`%!\\“”„]', "?", word) + '"'
