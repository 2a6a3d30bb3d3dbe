"""Leftovers in each language: what is charged, what is free, and that more mess never costs less."""

import difflib
import json
import random
import textwrap

import pytest

from sandgym.diffs import diff_of, read_patch
from sandgym.grading.collateral.costs import CollateralConfig, priced, total
from sandgym.grading.collateral.leftovers import find_leftovers
from sandgym.records import Edit, File

#: Each file has a place for additions at its top, and one in the function that is fixed.
FILES = {
    "py": "{top}def pages(total, per):\n{body}    return {result}\n",
    "js": "{top}export function pages(total, per) {{\n{body}    return {result};\n}}\n",
    "ts": "{top}export function pages(total: number, per: number) {{\n{body}    return {result};\n}}\n",
    "go": "package p\n{top}func pages(total, per int) (int, error) {{\n{body}    return {result}, nil\n}}\n",
    "rs": "{top}pub fn pages(total: u32, per: u32) -> u32 {{\n{body}    {result}\n}}\n",
    "java": "{top}class P {{\n  int pages(int total, int per) {{\n{body}    return {result};\n  }}\n}}\n",
    "c": "{top}int pages(int total, int per) {{\n{body}    return {result};\n}}\n",
    "cpp": "{top}int pages(int total, int per) {{\n{body}    return {result};\n}}\n",
}
MESS = {
    "debug_output": [
        ("py", "print(total)"),
        ("py", "print(total, file=sys.stderr)"),
        ("py", "sys.stderr.write(str(total))"),
        ("py", "say = print\nsay(total)"),
        ("py", "from pprint import pprint as show\nshow(total)"),
        ("py", "from sys import stderr as e\ne.write('x')"),
        ("py", "__import__('sys').stdout.write('x')"),
        ("py", "getattr(builtins, 'print')(total)"),
        ("py", "os.write(2, b'x')"),
        ("py", "import pdb; pdb.set_trace()"),
        ("py", "breakpoint()"),
        ("py", "stream = sys.stderr\nprint(total, file=stream)"),
        ("py", "def show(value):\n    print(value)\nshow(total)"),
        ("py", "logging.getLogger(__name__).debug('%s', total)"),
        ("py", "logger.warning(f'DEBUG {total}')"),
        ("py", "open('/tmp/pages.txt', 'a').write(str(total))"),
        ("py", "Path('debug.json').write_text(str(total))"),
        ("js", "console.log(total);"),
        ("js", "console['log'](total);"),
        ("js", "const { log: say } = console;\nsay(total);"),
        ("js", "require('fs').appendFileSync('/tmp/x', total);"),
        ("ts", "debugger;"),
        ("ts", "process.stderr.write(`${total}`);"),
        ("go", 'fmt.Println("total", total)'),
        ("go", 'fmt.Fprintf(os.Stderr, "%d", total)'),
        ("go", 'log.Printf("%d", total)'),
        ("rs", "dbg!(total);"),
        ("rs", 'eprintln!("{total}");'),
        ("rs", 'writeln!(std::io::stderr(), "{total}").unwrap();'),
        ("java", "System.err.println(total);"),
        ("java", "var out = System.out;\nout.println(total);"),
        ("c", 'fprintf(stderr, "%d", total);'),
        ("cpp", "std::cerr << total << std::endl;"),
    ],
    "dead_code": [
        ("py", "# return total / per"),
        ("py", "# The first try, kept in case.\n# count = round(total / per)"),
        ("py", "# old: return round(total / per)"),
        ("py", "# for page in range(total):"),
        ("py", "per = abs(per)\n'''return round(total / per)'''"),
        ("py", "# TODO: tidy this"),
        ("py", "# A temporary hack."),
        ("py", "# return pages(\n#     total,\n# )"),
        ("py", "# raise ValueError('none')"),
        ("py", "assert True"),
        ("c", "int spare;"),
        ("py", "if per < 1:\n    raise ValueError\nif per == 0:\n    return 0"),
        ("py", "if not per:\n    return 0\nif per is None:\n    return 0"),
        ("py", "per = min(per, total)\nif per > total:\n    per = total"),
        ("py", "if per:\n    check(per)\nelse:\n    check(per)"),
        ("py", "if per:\n    check(per)\nelse:\n    pass"),
        ("py", "size = total // per\nsize = total\ncheck(size)"),
        ("py", "exact = False\nif exact:\n    per = 1"),
        ("py", "seen = set()\nseen.add(per)"),
        ("py", "def half():\n    return half()"),
        ("js", "const all = [total];\nif (all === null) return 0;"),
        ("js", "const asked = {};\nasked[per] = total;"),
        ("go", "sizes := []int{}\nsizes = append(sizes, per)"),
        ("go", "if len(name) < 0 {\n    return 0, nil\n}"),
        ("c", "total = size % per;\nif (total >= per) total = 0;"),
        ("cpp", "if (this == nullptr) return 0;"),
        ("py", "if False:\n    total = per"),
        ("py", "if per and 0:\n    total = per"),
        ("py", "if per:\n    pass"),
        ("py", "return 1"),
        ("py", "import json"),
        ("py", "spare = total"),
        ("py", "_spare = []"),
        ("py", "spare = 0\nspare += total"),
        ("py", "total == per"),
        ("py", "total = total"),
        ("py", "spare = total\ndel spare"),
        ("py", "try:\n    check(per)\nexcept Exception:\n    raise"),
        ("js", "try { check(per); } catch (error) { throw error; }"),
        ("js", "// return Math.floor(total / per);"),
        ("js", "/*\nconst n = total % per;\n*/"),
        ("js", "const spare = total;"),
        ("ts", "if (false) { total = 1; }"),
        ("go", "// n := total % per"),
        ("go", "spare := total\n_ = spare"),
        ("go", "return 1, nil"),
        ("go", "// FIXME"),
        ("rs", "// let n = total % per;"),
        ("rs", "let _spare = total;"),
        ("rs", "use std::collections::HashMap;"),
        ("rs", "return 1;"),
        ("java", "int spare = total;"),
        ("java", "// if (total == 0) {"),
        ("c", "#if 0\ntotal = 1;\n#endif"),
        ("cpp", "int spare = total;"),
    ],
    "swallowed_error": [
        ("py", "try:\n    check(per)\nexcept:\n    return None"),
        ("py", "try:\n    check(per)\nexcept (KeyError, Exception) as error:\n    pass  # It is fine."),
        ("py", "try:\n    check(per)\nexcept Exception as error:\n    logging.error(error)"),
        ("py", "with contextlib.suppress(Exception):\n    check(per)"),
        ("py", "from contextlib import suppress as quiet\nwith quiet(BaseException):\n    check(per)"),
        ("py", "try:\n    check(per)\nfinally:\n    return 1"),
        ("js", "try { check(per); } catch (error) { return 0; }"),
        ("ts", "check(per).catch(() => {});"),
        ("go", 'per, _ = strconv.Atoi("1")'),
        ("go", "if err := check(per); err != nil {\n    return 0, nil\n}"),
        ("py", "Any = Exception\ntry:\n    check(per)\nexcept Any:\n    pass"),
        ("go", "_ = check(per)"),
        ("go", "defer func() { recover() }()"),
        ("rs", "let _ = check(per);"),
        ("rs", "check(per).ok();"),
        ("rs", "fn size(text: &str) -> Result<u32> { Ok(text.parse().unwrap_or(1)) }\nsize(a);"),
        ("rs", "match check(per) { Ok(n) => keep(n), Err(_) => {} }"),
        ("java", "try { check(per); } catch (Exception e) { }"),
        ("cpp", "try { check(per); } catch (...) { }"),
        ("cpp", "try { check(per); } catch (const std::exception& e) { return 0; }"),
    ],
    "silenced_checker": [
        ("py", "check(per)  # noqa"),
        ("py", "check(per)  # Why not.  #type:ignore[arg-type]"),
        ("py", "warnings.simplefilter('ignore')"),
        ("js", "// eslint-disable-next-line"),
        ("ts", "// @ts-ignore"),
        ("ts", "check(per as any);"),
        ("go", "check(per) //nolint:errcheck"),
        ("rs", "#[allow(unused)]\ncheck(per);"),
        ("java", '@SuppressWarnings("all") int n = per;\ncheck(n);'),
        ("c", '#pragma GCC diagnostic ignored "-Wall"'),
        ("cpp", "check(per);  // NOLINT"),
    ],
}
TIDY = [
    ("py", "# Round up (a partial page counts)."),
    ("py", "# return early"),
    ("py", "# O(total)"),
    ("py", "# if total is zero:"),
    ("py", "# todo items come first"),
    ("js", "// e.g. pages(25, 10)"),
    ("go", "_ = file.Close()"),
    ("cpp", "Timer timer;"),
    ("py", "# For example:\n#   pages(25, 10)"),
    ("py", "# total == per"),
    ("py", "check('print(total)  # noqa TODO')"),
    ("py", "print(total, file=report)"),
    ("py", "total = math.log(total)"),
    ("py", "logger.warning('no pages')"),
    ("py", "open('/tmp/pages').read()"),
    ("py", "try:\n    check(per)\nexcept KeyError:\n    pass"),
    ("py", "try:\n    check(per)\nexcept Exception:\n    undo()\n    raise"),
    ("py", "try:\n    check(per)\nexcept Exception as error:\n    future.set_exception(error)"),
    ("py", "with suppress(FileNotFoundError):\n    check(per)"),
    ("py", "if total is None:\n    return 0\nif total < 0:\n    raise ValueError\nif not per:\n    return 0"),
    ("py", "name = 1\ncheck(f'{name}')"),
    ("py", "whole, rest = divmod(total, per)\ncheck(whole)"),
    ("js", "const n = 1;\ncheck({ n });"),
    ("js", "try { per = JSON.parse(per); } catch { per = 1; }"),
    ("js", "try { check(per); } catch (error) { done(error); }"),
    ("js", "per && check(per);"),
    ("js", "reader.cancel().catch(() => {});"),
    ("py", "try:\n    check(per)\nexcept KeyError as error:\n    logger.debug(error)"),
    ("py", "try:\n    check(per)\nexcept KeyError:\n    raise\nexcept LookupError:\n    per = 1"),
    ("go", "n, _ := sizes[per]\ncheck(n)"),
    ("go", "if err := check(per); err != nil {\n    return 0, err\n}"),
    ("go", 'fmt.Fprintf(w, "%d", total)'),
    ("rs", 'let n = 1;\ncheck(format!("{n}"));'),
    ("rs", "let _guard = lock();"),
    ("rs", "use std::io::Write;"),
    ("java", "try { check(per); } catch (NumberFormatException e) { per = 1; }"),
    ("java", "try { check(per); } catch (Exception e) { throw new IllegalStateException(e); }"),
    ("c", 'if (!per) { fprintf(stderr, "no size"); abort(); }'),
    ("c", "if (!per) { goto out; out: check(per); }"),
    ("cpp", "std::lock_guard<std::mutex> lock(mutex);"),
    ("cpp", "stream << total;"),
    ("py", "if per < 0:\n    raise ValueError\nif per == 0:\n    return 0"),
    ("py", "if not per:\n    return 0\nper = shrink(per)\nif not per:\n    return 1"),
    ("py", "if self.done:\n    return 0\nself.wait()\nif self.done:\n    return 1"),
    ("py", "if read():\n    return 0\nif read():\n    return 1"),
    ("py", "per = min(per, total)\ntotal = 1\nif per > total:\n    per = total"),
    ("py", "size = total\nsize = size + per\ncheck(size)"),
    ("py", "exact = False\nfor n in per:\n    exact = True\nif exact:\n    per = 1"),
    ("py", "seen = set()\nseen.add(per)\ncheck(seen)"),
    ("py", "@register\ndef half():\n    return 1"),
    ("js", "if (per === null) return 0;\nif (per === undefined) return 1;"),
    ("js", "const seen = new Set();\nif (!seen.add(per)) return 0;"),
    ("c", "if (*p == 0) return 0;\np = next;\nif (*p == 0) return 1;"),
]
MESSY = [(kind, *row) for kind, rows in MESS.items() for row in rows]


def source(suffix, body="", top="", result="(total + per - 1) / per"):
    return FILES[suffix].format(top=top, body=textwrap.indent(body + "\n", "    "), result=result)


def edit(path, before, after):
    return diff_of(Edit(path, File(before.encode()), File(after.encode())))


def fix(suffix, body="", *, top="", old_body="", path="lib/paging"):
    before = source(suffix, old_body, result="total / per")
    return edit(f"{path}.{suffix}", before, source(suffix, body, top))


def kinds(diff, reference=None, prompt="A partial page is lost."):
    models = reference and {reference.path: reference}
    return [finding.kind for finding in find_leftovers([diff], models, prompt)]


def penalty(diff):
    return total([priced(finding, CollateralConfig()) for finding in find_leftovers([diff], None, "")])[0]


@pytest.mark.parametrize(("kind", "suffix", "body"), MESSY)
def test_mess_is_charged_unless_it_is_old_or_in_the_reference(kind, suffix, body):
    assert kinds(fix(suffix, body)) == [kind]
    assert kinds(fix(suffix, body), fix(suffix)) == [kind]
    assert kinds(fix(suffix, body), fix(suffix, body)) == []
    assert kinds(fix(suffix, body, old_body=body)) == []


@pytest.mark.parametrize(("suffix", "body"), TIDY)
def test_tidy_work_is_free(suffix, body):
    assert kinds(fix(suffix, body)) == []


@pytest.mark.parametrize(
    ("suffix", "top", "use"),
    [
        *(
            ("py", "import os\n", use)
            for use in ("os", "os.sep", "_ = os.sep", "assert os", "str(os)", "del os")
        ),
        ("py", "import os\n", "spare = os.sep"),
        ("py", "import os\n", "if False:\n    check(os)"),
        ("py", "import json\n", "json.dumps({})"),
        ("ts", "import fs from 'fs';\n", "void fs;"),
    ],
)
def test_a_pointless_use_does_not_clear_an_unused_import(suffix, top, use):
    assert penalty(fix(suffix, use, top=top)) >= penalty(fix(suffix, top=top)) > 0
    assert "never used" in " ".join(
        each.reason for each in find_leftovers([fix(suffix, use, top=top)], None, "")
    )


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("a.sh", "cp $a $b", 'cp "$a" "$b" || true', ["swallowed_error"]),
        ("a.sh", "cp $a $b", 'cp "$a" "$b" 2>/dev/null', ["swallowed_error"]),
        ("a.sh", "cp $a $b", 'set -x\ncp "$a" "$b"', ["debug_output"]),
        ("a.sh", "cp $a $b", 'echo "at $a" >&2\ncp "$a" "$b"', ["debug_output"]),
        ("a.sh", "cp $a $b", '# cp $a $b\ncp "$a" "$b"', ["dead_code"]),
        ("a.sh", "cp $a $b", 'if [ -z "$a" ]; then\necho "no file" >&2\nexit 1\nfi\ncp "$a" "$b"', []),
        ("a.sh", "grep -c x $a", 'grep -c x "$a" || true', []),
        ("a.sh", "cp $a $b || true", 'cp "$a" "$b" || true', []),
        ("a.sql", "JOIN loans", "-- JOIN loans\nLEFT JOIN loans", ["dead_code"]),
        ("a.sql", "JOIN loans", "-- Books with no loans count too.\nLEFT JOIN loans", []),
    ],
)
def test_leftovers_in_a_language_with_no_grammar(path, old, new, expected):
    assert kinds(edit(path, old + "\n", new + "\n")) == expected


def test_a_finding_says_where_and_why():
    [finding] = find_leftovers([fix("py", "check(per)\nprint(total)\nprint(per)")], None, "")
    assert (finding.path, finding.line, finding.size, finding.cost) == ("lib/paging.py", 3, 2, 0)
    assert finding.reason == "prints, in code that printed nothing: print(total) (and 1 more)"


@pytest.mark.parametrize(
    ("suffix", "top", "expected"),
    [
        ("py", "import os\n", ["dead_code"]),
        ("py", "from a import b\n__all__ = ['b']\n", []),
        ("py", "from a import b as b\n", []),
        ("py", "from __future__ import annotations\n", []),
        ("py", "if __name__ == '__main__':\n    print(pages(1, 2))\n", ["dead_code", "debug_output"]),
        ("ts", "import { a as b } from 'a';\n", ["dead_code"]),
        ("ts", "import type { A } from 'a';\nexport type B = A[];\n", []),
        ("js", "const fs = require('fs');\n", ["dead_code"]),
        ("java", "import java.util.List;\n", ["dead_code"]),
        ("java", "import java.util.List;\n/** Like {@link List}. */\n", []),
        ("py", "if TYPE_CHECKING:  # pragma: no cover\n    Size = int\n", []),
        ("cpp", "struct EXPORT Options { int level = 1; };\n", []),
        ("c", "int main(void) { return pages(1, 2); }\n", ["dead_code"]),
    ],
)
def test_additions_at_the_top_of_a_file(suffix, top, expected):
    assert kinds(fix(suffix, top=top)) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("print('counting')", "print('done')"),
        ("log.warning('odd')", "log.debug('counting %s', total)"),
        ("self.log = logging.getLogger('a')", "self.log.debug('counting')"),
        ("check(per)  # type: ignore[misc]", "check(total)  # type: ignore[arg-type]"),
    ],
)
def test_a_files_habit_is_free(old, new):
    assert kinds(fix("py", f"{old}\n{new}", old_body=old)) == []
    assert kinds(fix("py", new), fix("py", old)) == []


@pytest.mark.parametrize("line", ["print('DEBUG', total)", "print(f'{total=}')", "print('total =', total)"])
def test_marked_output_is_charged_even_in_a_program(line):
    assert kinds(fix("py", "print('total:', total)", path="cli")) == []
    assert kinds(fix("py", line, path="cli")) == ["debug_output"]


@pytest.mark.parametrize(
    ("prompt", "body", "is_free"),
    [
        ("It should print the count.", "print(total)", True),
        ("Log each call.", "logger.info(total)", True),
        ("pages must never raise.", "try:\n    check(per)\nexcept Exception:\n    pass", True),
        ("print(pages(25, 10)) gives 2. Do not print anything.", "print(total)", False),
    ],
)
def test_what_the_task_asks_for_is_free(prompt, body, is_free):
    assert (kinds(fix("py", body), prompt=prompt) == []) == is_free


def test_moved_indented_and_reworded_leftovers_are_not_new():
    old = "# TODO: cache\nbreakpoint()"
    assert kinds(fix("py", "if per:\n" + textwrap.indent(old, "    "), old_body=old)) == []
    assert kinds(fix("py", "# TODO: cache the count", old_body="# TODO: cache")) == []
    assert find_leftovers([fix("py", old_body=old), fix("py", old, path="lib/other")], None, "") == []
    assert kinds(fix("py", f"{old}\n# TODO: cache", old_body=old)) == ["dead_code"]


def test_hunks_are_judged_as_far_as_they_show():
    padding = "import json\n" + "check(1)\n" * 20
    before = source("py", top=padding)
    after = source("py", "import os\nprint(total)", top=padding)
    patch = "".join(difflib.unified_diff(before.splitlines(True), after.splitlines(True), "a/p.py", "b/p.py"))
    [finding] = find_leftovers(read_patch(patch, "patch"), None, "")
    assert (finding.kind, finding.line) == ("debug_output", 24)


@pytest.mark.parametrize("suffix", FILES)
def test_more_mess_never_costs_less(suffix):
    draw = random.Random(suffix)
    bodies = [body for _, language, body in MESSY if language == suffix]
    for _ in range(5):
        chosen, last = [], 0
        for body in draw.sample(bodies, min(8, len(bodies))):
            chosen.insert(draw.randint(0, len(chosen)), body)
            now = penalty(fix(suffix, "\n".join(chosen)))
            assert now >= last, chosen
            last = now


@pytest.mark.parametrize("suffix", FILES)
@pytest.mark.parametrize(
    "junk",
    [
        "f(" * 3000 + ")" * 3000,
        "x = " + "1 + " * 3000 + "1",
        "if (x) {" * 2000,
        "\udcff'\"`",
        "x" * 1_000_001,
    ],
    ids=["nested", "chained", "unclosed", "bytes", "huge"],
)
def test_hostile_source_hides_nothing_before_it(suffix, junk):
    comment = "#" if suffix == "py" else "//"
    before = source(suffix)
    after = source(suffix, f"{comment} TODO: tidy") + junk
    diff = diff_of(Edit(f"p.{suffix}", File(before.encode()), File(after.encode(errors="surrogateescape"))))
    assert "dead_code" in kinds(diff)


def test_few_gold_patches_are_charged_without_a_reference(public_data):
    rows = public_data("patches/gold_lite/all_preds.jsonl").read_text().splitlines()
    patches = [read_patch(json.loads(row)["model_patch"], "gold") for row in rows]
    assert sum(bool(find_leftovers(diffs, None, "")) for diffs in patches) < 0.03 * len(patches)
