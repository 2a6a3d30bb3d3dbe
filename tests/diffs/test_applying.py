import subprocess

import pytest

from sandgym.diffs import apply_command

OLD = "import os\n\n\ndef area(w, h):\n    return w + h\n\n\n"
HEADER = "--- a/a.py\n+++ b/a.py\n@@ -2,6 +2,6 @@\n"
PATCH = HEADER + " \n \n def area(w, h):\n-    return w + h\n+    return w * h\n \n \n"


@pytest.mark.parametrize("patch", [PATCH, PATCH.strip()])
def test_a_patch_applies_also_without_its_last_blank_lines(tmp_path, patch):
    (tmp_path / "a.py").write_text(OLD)
    subprocess.run(apply_command(patch), shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "a.py").read_text() == OLD.replace("+", "*")
