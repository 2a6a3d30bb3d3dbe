"""Debugging output: prints, debugger calls, debug logs and dumps to scratch files."""

import re
from collections.abc import Iterator
from itertools import islice

from tree_sitter import Node

from sandgym.grading.collateral.leftovers.names import Call, Names
from sandgym.grading.collateral.leftovers.source import Leftover, Source, squeeze
from sandgym.grading.collateral.leftovers.syntax import matches
from sandgym.languages.nodes import field

KIND = "debug_output"
PRINTING = "printing"
LOGGING = "logging"

_DEBUG_LOGS = (
    "*log*.debug* *log*.trace* *log*.info* *log*.log *log*.print* *log*.fine* *log*.verbose "
    "tracing.debug tracing.trace tracing.info logging.basicconfig log(info) vlog(*) dlog(*)"
)
_ERROR_LOGS = (
    "*log*.warn* *log*.error* *log*.exception *log*.critical *log*.fatal* *log*.severe warnings.warn "
    "tracing.warn tracing.error log(warning) log(error) console.error console.warn"
)
_LOGGERS = "log logs logging *_log *logger *logger(*) [sgk]log logrus spdlog tracing warnings console"
_LOGGER_MAKERS = "*[gG]etLogger *get_logger *getLog"
_STREAMS = "1 2 *[Ss]tdout* *[Ss]tderr* STD???_FILENO"
_SCRATCH_PATHS = "*/tmp/* *debug* *.log[\"'`]* *dump.* *trace.*"
_PROGRAM_PATHS = (
    "*/main.* */__main__.* */cli.* */*[_-]cli.* */cli/* */cmd/* */bin/* */commands/* */scripts/* */tools/* "
    "*/example*/* */bench*/* */docs/* */build.rs */setup.py */manage.py"
)
_PRINTING_FUNCTIONS = "main print* *_print* *usage* *help* show* display* report* dump*"
_EXITS = "exit _exit abort *.exit *.Exit"
#: Text that its author marked as meant for debugging.
DEBUG_MARK = re.compile(
    r"""["'`] (?: [\s\[(<*\#=-]* (?:DEBUG|DBG|TRACE|XXX|HERE)\b
                | \[? (?i:debug|dbg) [:\]]
                | (?i:(?:got\ )?here) \d* ["'`!]
                | >>> )
        | \{ [\w.()]{1,60} =\}""",
    re.VERBOSE,
)


def debug_output(source: Source, names: Names) -> Iterator[Leftover]:
    """The calls that look like debugging, and those that show that the file prints or logs."""
    syntax = source.syntax
    calls = names.calls.values()
    exiting = {source.enclosing(call.node, syntax.blocks) for call in calls if matches(call.name, _EXITS)}
    for node in source.nodes("debugger_statement"):
        yield source.leftover(KIND, "a debugger statement is left in", node)
    for call in calls:
        node = call.node
        if matches(call.name, syntax.debuggers):
            yield source.leftover(KIND, "a debugging call is left in", node, habit=call.name)
        elif matches(call.name, syntax.file_writers) and _writes_scratch_file(source, call):
            yield source.leftover(KIND, "writes to a scratch or debug file", node, habit="scratch files")
        elif _prints(source, names, call):
            if _is_marked(source, call):
                yield source.leftover(KIND, "a debugging print is left in", node, habit="marked output")
            else:
                is_last_message = source.enclosing(node, syntax.blocks) in exiting
                excused = is_last_message or _is_meant_to_print(source, node)
                yield source.leftover(KIND, "prints, in code that printed nothing", node, PRINTING, excused)
        elif _logs(source, call, _DEBUG_LOGS) or _logs(source, call, _ERROR_LOGS):
            if _is_marked(source, call):
                yield source.leftover(KIND, "a debugging log line is left in", node, habit="marked output")
            else:
                excused = _logs(source, call, _ERROR_LOGS) or _is_fitting_log(source, call)
                yield source.leftover(KIND, "traces, in a file that logged nothing", node, LOGGING, excused)
        elif matches(call.name, _LOGGER_MAKERS):
            yield source.leftover(KIND, "makes a logger", node, LOGGING, excused=True)


def is_program(source: Source) -> bool:
    """Whether the file's path or first line says that it is a command-line program."""
    return matches("/" + source.path.lower(), _PROGRAM_PATHS) or source.data.startswith(b"#!/")


def _prints(source: Source, names: Names, call: Call) -> bool:
    if matches(call.name, source.syntax.prints):
        for argument in call.arguments:
            if argument.type == "keyword_argument" and source.field(argument, "name") in ("file", "stream"):
                return matches(names.resolve(field(argument, "value")), _STREAMS)
        return not (call.name.endswith("printStackTrace") and call.arguments)
    if matches(call.name, source.syntax.stream_prints) and call.arguments:
        if source.language == "rust":
            return matches(source.text(call.node).partition(",")[0], _STREAMS)
        position = -1 if call.name in ("fputs", "fwrite") else 0
        return matches(names.resolve(call.arguments[position]), _STREAMS)
    return False


def _logs(source: Source, call: Call, levels: str) -> bool:
    name = call.name.lower()
    if call.node.type == "macro_invocation" and "." not in name:
        name = f"log.{name}" if name in ("debug", "trace", "info", "warn", "error") else name
    if not matches(name, levels):
        return False
    logger = name.rpartition(".")[0]
    return not logger or matches(logger, _LOGGERS) or matches(logger.rpartition(".")[2], _LOGGERS)


def _is_fitting_log(source: Source, call: Call) -> bool:
    """Whether the call records a handled error, or uses a logger that lies outside the known hunks."""
    if source.enclosing(call.node, source.syntax.handlers):
        return True
    logger = call.name.rpartition(".")[0]
    if source.whole or logger == "logging":
        return False
    return not any(source.parent(node).type == "assignment" for node in islice(source.mentions(logger), 1))


def _is_marked(source: Source, call: Call) -> bool:
    """Whether the text says DEBUG or the like, or shows a value as `"total =", total`."""
    if DEBUG_MARK.search(source.text(call.node)):
        return True
    for label, value in zip(call.arguments, call.arguments[1:], strict=False):
        if "string" in label.type and squeeze(source.text(label)).strip("\"'`") == source.text(value) + "=":
            return True
    return False


def _writes_scratch_file(source: Source, call: Call) -> bool:
    arguments = [source.text(argument) for argument in call.arguments]
    if not any(matches(text, _SCRATCH_PATHS) and text.endswith(('"', "'", "`", ")")) for text in arguments):
        return False
    if call.name in ("open", "io.open", "fopen") and source.language != "rust":
        return any(matches(squeeze(text), "*[\"'][wax]* *O_WRONLY*") for text in arguments[1:])
    if call.name.endswith("Path"):
        parent = source.parent(call.node)
        return parent.type == "attribute" and matches(source.field(parent, "attribute"), "write_* open")
    return True


def _is_meant_to_print(source: Source, node: Node) -> bool:
    if is_program(source):
        return True
    function = source.enclosing(node, source.syntax.functions)
    if function is None:
        return False
    name = function_name(source, function).lower()
    # A new helper does not earn the right to print by its name.
    is_new_helper = source.lines(function).start in source.changed and not source.is_new and name != "main"
    return matches(name, _PRINTING_FUNCTIONS) and not is_new_helper


def function_name(source: Source, function: Node) -> str:
    """The function's name, or nothing if it has none."""
    declarator = field(function, "declarator")
    if declarator is not None:
        return source.text(declarator).partition("(")[0].strip("*& ").rpartition("::")[2]
    return source.field(function, "name")
