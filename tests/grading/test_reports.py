import subprocess
import sys

from sandgym.grading.runners.reports import sympy_outcomes, unittest_outcomes

TESTS = '''\
import sys, unittest

class T(unittest.TestCase):
    def test_a_passes(self): pass
    def test_b_fails(self): self.fail()
    def test_c_raises(self): raise OSError
    def test_d_skips(self): self.skipTest("why")
    @unittest.expectedFailure
    def test_e_known(self): self.fail()
    def test_f_noisy(self): print("noise", file=sys.stderr)
    def test_g_described(self):
        """It has a docstring."""
    def test_h_subtest(self):
        with self.subTest(n=1): self.fail()
    def test_i_after(self): pass
'''


def test_a_real_unittest_log_is_read_under_the_ids_of_swe_bench(tmp_path):
    (tmp_path / "m.py").write_text(TESTS)
    command = [sys.executable, "-m", "unittest", "-v", "m"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stderr
    found = dict(unittest_outcomes(log))
    assert {name: outcome for name, outcome in found.items() if "m.T." not in name} == {
        "test_a_passes (m.T)": "passed",
        "test_b_fails (m.T)": "failed",
        "test_c_raises (m.T)": "error",
        "test_d_skips (m.T)": "skipped",
        "test_e_known (m.T)": "xfailed",
        "test_f_noisy (m.T)": "passed",
        "test_g_described (m.T)": "passed",
        "It has a docstring.": "passed",
        "test_h_subtest (m.T)": "failed",
        "test_i_after (m.T)": "passed",
    }


def test_an_old_python_prints_the_next_test_on_the_line_of_a_failed_subtest():
    log = ["test_a (m.T) ... test_b (m.T) ... ok", "FAIL: test_a (m.T) (n=1)"]
    assert dict(unittest_outcomes("\n".join(log))) == {"test_a (m.T)": "failed", "test_b (m.T)": "passed"}


def test_a_sympy_log_is_read():
    log = ["sympy/tests/test_x.py[4]", "test_a ok", "test_b f", "test_c no scipy s", "test_d F        [FAIL]"]
    assert dict(sympy_outcomes("\n".join(log))) == {
        "test_a": "passed",
        "test_b": "xfailed",
        "test_c": "skipped",
        "test_d": "failed",
    }
