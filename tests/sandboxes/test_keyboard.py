"""Programs that want a terminal do not wait out the command's timeout."""

import shutil

import pytest

from sandgym.sandboxes import open_sandbox

pytestmark = pytest.mark.sandbox

#: What vim does when stdin is empty.
READS_STDERR = "python -S -c 'import os, select; os.dup2(2, 0); select.select([0], [], [])'"


def test_a_program_that_takes_stderr_for_the_keyboard_is_ended_and_the_command_goes_on(box):
    result = box.run(f"sleep 100 & {READS_STDERR}; kill $! && echo next", 30)
    assert (result.timed_out, result.shell_ended) == (False, False)
    assert "waits for a keyboard" in result.output
    assert result.output.endswith("next\n")


@pytest.mark.skipif(not shutil.which("vim", path="/usr/bin"), reason="the host has no vim to lend")
def test_vim_ends_without_a_trace_and_still_takes_its_keys_from_a_pipe():
    with open_sandbox("bubblewrap") as box:
        box.write("a.txt", "old\n")
        assert not box.run("vim a.txt", 30).timed_out
        box.run(r"printf ':s/old/new/\n:wq\n' | vim a.txt", 30)
        assert box.run("ls -A; cat a.txt").output == "a.txt\nnew\n"
