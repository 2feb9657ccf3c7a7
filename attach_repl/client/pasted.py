"""Code as people and agents hand it over: in any editor's encoding, or copied from a page.

Code that is already clean comes through unchanged.
"""

from ..errors import Failure, Kind

_MARKS = (
    (b"\xff\xfe\0\0", "utf-32"),
    (b"\0\0\xfe\xff", "utf-32"),
    (b"\xff\xfe", "utf-16"),
    (b"\xfe\xff", "utf-16"),
    (b"\xef\xbb\xbf", "utf-8"),
)
_PROMPTS = (">>> ", "... ", ">>>", "...")


class Trimmed(str):
    """Code from which lines were left out that may have been code too. `note` says which."""

    note = ""


def decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "")
    if not encoding and b"\0" in data[:2]:  # code has no NULs, but UTF-16 with no mark does
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding or _declared(data) or "utf-8")
    except LookupError as error:
        raise Failure(Kind.USAGE, f"the code's `coding` line is wrong: {error}.") from None
    except ValueError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = f"line {line} of the code is not {encoding or 'utf-8'} text. Save it as UTF-8."
        raise Failure(Kind.USAGE, message) from None


def _declared(data: bytes) -> str:
    """The encoding that a `# coding:` line names."""
    if b"coding" not in data[:400]:
        return ""
    import re

    found = re.match(rb"(?:[ \t]*(?:#.*)?\r?\n)?[ \t]*#.*?coding[:=][ \t]*([-\w.]+)", data[:400])
    return found[1].decode() if found else ""


def clean(code: str) -> str:
    if code[:1].isalnum() and code.isprintable():  # one plain line, as most are
        return code
    code = code.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    lines = _dedent(code.split("\n"))
    doubtful: list[str] = []
    if _first(lines).startswith(("```", "~~~")):
        if len(words := _first(lines).split()) > 1 and not words[-1].endswith(("```", "~~~")):
            doubtful.append(_first(lines))  # more than the name of a language
        lines = _dedent(_unfence(lines))
    if _first(lines).startswith(">>>"):
        # The lines with no prompt are what the transcript printed.
        doubtful += [line for line in lines if line[:4] not in _PROMPTS and _may_be_code(line)]
        kept = [line[3:] for line in lines if line[:4] in _PROMPTS]
        lines = _dedent([line.removeprefix(" ") for line in kept])
    if not doubtful:
        return "\n".join(lines)
    trimmed = Trimmed("\n".join(lines))
    more = f" and {len(doubtful) - 1} more" if len(doubtful) > 1 else ""
    trimmed.note = (
        f"the line {doubtful[0].strip()[:60]!r}{more} did not run. Only what is inside a fence "
        "counts as code, and in a transcript only what follows a `>>> ` or `... ` prompt."
    )
    return trimmed


def _may_be_code(line: str) -> bool:
    """Anything but a blank line, a comment or a literal, none of which would do anything."""
    import ast

    if line.strip()[:1] in ("", "#"):
        return False
    try:
        ast.literal_eval(line.replace("\\", "_").strip())  # with no escape to warn about
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return True
    return False


def _first(lines: list[str]) -> str:
    """The first line that is neither blank nor a comment."""
    return next((line for line in lines if line.strip()[:1] not in ("", "#")), "")


def _dedent(lines: list[str]) -> list[str]:
    """By the first statement's indent, even if a multi-line string has less."""
    first = _first(lines)
    indent = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(indent) for line in lines] if indent else lines


def _unfence(lines: list[str]) -> list[str]:
    opening = _first(lines).rstrip()
    fence = opening[: len(opening) - len(opening.lstrip(opening[0]))]
    body = lines[lines.index(_first(lines)) + 1 :]
    if len(opening) > 2 * len(fence) and opening.endswith(fence):  # all on one line
        return [opening[len(fence) : -len(fence)], *body]
    # Only a fence at the very end is dropped: text after one is an error, and never lost silently.
    while body and not body[-1].strip():
        body.pop()
    return body[:-1] if body and body[-1].strip() == fence else body
