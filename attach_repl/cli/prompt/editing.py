"""The editor: keys, colours, and when Enter runs the code."""

from __future__ import annotations

import ast
import codeop
import re
import warnings
from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import Condition, completion_is_selected, has_focus, has_selection
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import is_dumb_terminal
from pygments.lexers.python import PythonLexer

from ...client import pasted
from ..terminal import output

_INDENT = "    "
_ENDS_BLOCK = re.compile(r"\s+(return|raise|pass|break|continue)\b")
_OPENS_BLOCK = re.compile(r"[^#]*[:(\[{]\s*(#.*)?")

# The terminal's own colours, which suit its background.
_STYLE = {
    "prompt": "ansigreen bold",
    "prompt-continuation": "ansigreen",
    "pygments.keyword": "ansimagenta",
    "pygments.operator.word": "ansimagenta",
    "pygments.name.builtin": "ansicyan",
    "pygments.name.decorator": "ansicyan",
    "pygments.name.function": "bold",
    "pygments.name.class": "bold",
    "pygments.literal.string": "ansigreen",
    "pygments.literal.number": "ansiyellow",
    "pygments.comment": "ansibrightblack",
}


def reader(completer: Completer, history: History) -> Callable[[], str]:
    """What reads one piece of code. It raises KeyboardInterrupt and EOFError as `input` does."""
    if is_dumb_terminal():  # where the editor cannot draw a second line
        return _read_plainly
    session: PromptSession[str] = PromptSession(
        [("class:prompt", ">>> ")],
        prompt_continuation=lambda width, line, wrapped: "    " if wrapped else "... ",
        multiline=True,
        lexer=PygmentsLexer(PythonLexer),
        style=Style.from_dict(_STYLE),
        include_default_pygments_style=False,
        completer=completer,
        complete_in_thread=True,
        complete_while_typing=False,
        reserve_space_for_menu=6,
        history=history,
        enable_history_search=True,
        enable_suspend=True,
        key_bindings=_keys(),
    )
    return session.prompt


def _read_plainly() -> str:
    try:
        text = input(">>> ")
        while not is_complete(text):
            text += "\n" + input("... ")
    except (KeyboardInterrupt, EOFError):
        output.write("\n")
        raise
    return text


def is_complete(text: str) -> bool:
    """Should Enter run it? Yes for a syntax error too: the app's Python is the judge of that."""
    code = pasted.clean(text)
    compiler = codeop.CommandCompiler()
    compiler.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if compiler(code, symbol="exec") is None:
                return False
            statements = ast.parse(code).body
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            return True
    if not statements or not text.rpartition("\n")[2].strip():
        return True
    last = statements[-1]
    is_block = hasattr(last, "body") or hasattr(last, "cases")
    return not (is_block and last.end_lineno != last.lineno)


def next_indent(line: str) -> str:
    indent = line[: len(line) - len(line.lstrip())]
    if _OPENS_BLOCK.fullmatch(line):
        return indent + _INDENT
    return indent.removesuffix(_INDENT) if _ENDS_BLOCK.match(line) else indent


def _keys() -> KeyBindings:
    keys = KeyBindings()
    editing = has_focus("DEFAULT_BUFFER") & ~has_selection

    def before_cursor() -> str:
        return get_app().current_buffer.document.current_line_before_cursor

    @keys.add("enter", filter=editing & completion_is_selected)
    def take_completion(event: KeyPressEvent) -> None:
        event.current_buffer.complete_state = None

    @keys.add("enter", filter=editing & ~completion_is_selected)
    def run_or_go_on(event: KeyPressEvent) -> None:
        buffer, line = event.current_buffer, before_cursor()
        # A terminal with no bracketed paste sends a paste as keys, which bring their own indent.
        waiting = event.key_processor.input_queue
        ahead = waiting[0].data if waiting else ""
        if ahead in (" ", "\t") and buffer.text.strip():
            buffer.insert_text("\n")
        elif (
            buffer.document.line_count == 1 or not buffer.document.text_after_cursor.strip()
        ) and is_complete(buffer.text):
            buffer.text = buffer.text.rstrip()
            buffer.validate_and_handle()
        elif ahead and not line.endswith(":"):
            buffer.insert_text("\n")
        else:
            buffer.insert_text("\n" + next_indent(line))

    @keys.add("tab", filter=editing & Condition(lambda: not before_cursor().strip()))
    def indent(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text(_INDENT)

    @keys.add("backspace", filter=editing & Condition(lambda: set(before_cursor()) == {" "}))
    def dedent(event: KeyPressEvent) -> None:
        event.current_buffer.delete_before_cursor((len(before_cursor()) - 1) % len(_INDENT) + 1)

    return keys
