"""One table a language: what its grammar calls things, and which of its functions print or hide errors.

Every entry is a string of words. Names of functions are globs, with `::` written as a dot.
"""

import fnmatch
import functools
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Syntax:
    """What the rules need to know of a language."""

    # Types of node.
    functions: str
    blocks: str
    calls: str
    assignments: str
    variables: str
    """Declarations of a local variable."""
    jumps: str = "return_statement break_statement continue_statement goto_statement throw_statement"
    branches: str = "if_statement while_statement"
    handlers: str = "catch_clause"
    inert: str = ""
    """Expressions that do nothing as a statement, unless they hold a call."""

    # Names of functions and types.
    prints: str = ""
    stream_prints: str = ""
    """These print if their first argument is a standard stream."""
    debuggers: str = ""
    file_writers: str = ""
    broad_errors: str = ""
    probes: str = ""
    """Calls whose only way to say no is to throw, in a language where every handler is broad."""
    fallible: str = ""
    """Library calls whose last result is an error."""
    warning_filters: str = ""

    statement_frame: str = "%s"
    """What a statement needs around it to parse as a file."""


PYTHON = Syntax(
    functions="function_definition",
    blocks="block module",
    calls="call",
    assignments="assignment augmented_assignment",
    variables="assignment",
    jumps="return_statement break_statement continue_statement raise_statement",
    branches="if_statement elif_clause while_statement",
    handlers="except_clause",
    inert="identifier integer float true false none string concatenated_string comparison_operator "
    "not_operator list tuple dictionary",
    prints="print pprint pprint.pp* rich.print sys.std???.write* sys.__std???__.write* "
    "sys.std???.buffer.write traceback.print_exc*",
    stream_prints="os.write",
    debuggers="breakpoint *db.set_trace *db.post_mortem IPython.embed code.interact debugpy.* icecream.ic "
    "traceback.print_stack faulthandler.dump_traceback pysnooper.snoop",
    file_writers="open io.open os.open Path pathlib.Path logging.FileHandler logging.basicConfig *.to_csv "
    "numpy.save*",
    broad_errors="Exception BaseException",
    warning_filters="warnings.filterwarnings warnings.simplefilter logging.disable numpy.seterr",
)
JAVASCRIPT = Syntax(
    functions="function_declaration function_expression arrow_function method_definition "
    "generator_function generator_function_declaration",
    blocks="statement_block program switch_case switch_default",
    calls="call_expression new_expression",
    assignments="assignment_expression augmented_assignment_expression",
    variables="variable_declarator",
    inert="identifier number true false null undefined string template_string binary_expression array",
    prints="console.log console.info console.dir console.table console.error console.warn "
    "process.std???.write process._rawDebug",
    stream_prints="*writeSync",
    debuggers="console.debug console.trace console.time* console.count",
    file_writers="*writeFile* *appendFile* *createWriteStream",
    probes="JSON.* URL RegExp BigInt atob decodeURI* require require.resolve import *Sync Intl.* Function",
    warning_filters="process.removeAllListeners",
    statement_frame="async function f() {\n%s\n}",
)
GO = Syntax(
    functions="function_declaration method_declaration func_literal",
    blocks="statement_list",
    calls="call_expression",
    assignments="assignment_statement short_var_declaration",
    variables="short_var_declaration",
    branches="if_statement",
    prints="fmt.Print* os.Std???.Write*",
    stream_prints="fmt.Fprint* io.WriteString",
    debuggers="print println spew.Dump pretty.Print* debug.PrintStack runtime.Breakpoint",
    file_writers="os.WriteFile os.Create os.OpenFile ioutil.WriteFile",
    fallible="strconv.Atoi strconv.Parse* strconv.Unquote json.* xml.* yaml.* io.ReadAll ioutil.* "
    "os.Open* os.Create os.Read* os.WriteFile os.Mkdir* os.Rename os.Stat time.Parse* time.LoadLocation "
    "url.Parse* regexp.Compile http.Get http.Post http.NewRequest* fmt.Sscan*",
    statement_frame="func f() {\n%s\n}",
)
RUST = Syntax(
    functions="function_item closure_expression",
    blocks="block",
    calls="call_expression macro_invocation",
    assignments="assignment_expression compound_assignment_expr",
    variables="let_declaration",
    jumps="return_expression break_expression continue_expression",
    branches="if_expression while_expression",
    inert="identifier integer_literal boolean_literal string_literal raw_string_literal binary_expression",
    prints="print println eprint eprintln *std???().write*",
    stream_prints="write writeln",
    debuggers="dbg",
    file_writers="*fs.write *File.create *.open",
    statement_frame="fn f() {\n%s\n}",
)
JAVA = Syntax(
    functions="method_declaration constructor_declaration lambda_expression",
    blocks="block constructor_body switch_block_statement_group",
    calls="method_invocation object_creation_expression",
    assignments="assignment_expression",
    variables="variable_declarator",
    prints="*System.out.* *System.err.* *.printStackTrace",
    debuggers="Thread.dumpStack",
    file_writers="*FileWriter *FileOutputStream *PrintWriter *Files.write*",
    broad_errors="Exception Throwable RuntimeException Error",
    statement_frame="class C { void f() {\n%s\n} }",
)
C = Syntax(
    functions="function_definition lambda_expression",
    blocks="compound_statement case_statement",
    calls="call_expression",
    assignments="assignment_expression",
    variables="init_declarator declaration",
    inert="number_literal string_literal binary_expression",
    prints="printf puts putchar vprintf wprintf print println fmt.print fmt.println cout cerr clog",
    stream_prints="fprintf vfprintf dprintf fputs fwrite write",
    debuggers="__builtin_debugtrap __debugbreak DebugBreak __builtin_dump_struct",
    file_writers="fopen freopen open ofstream",
    broad_errors="exception",
    statement_frame="void f() {\n%s\n}",
)

SYNTAX = {
    "python": PYTHON,
    "javascript": JAVASCRIPT,
    "typescript": JAVASCRIPT,
    "tsx": JAVASCRIPT,
    "go": GO,
    "rust": RUST,
    "java": JAVA,
    "c": C,
    "cpp": C,
}


def matches(name: str, globs: str) -> bool:
    """Whether `name` fits one of the globs in a table's entry."""
    return bool(globs and _compiled(globs).match(name))


@functools.cache
def _compiled(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())))
