import os
import subprocess
import sys

SCRIPT = """
from erg_graphdb.compiled import compile_kernel

def add_one(value):
    return value + 1

add_one.__module__ = "erg_graphdb.compiled"
print(compile_kernel(add_one)(1))
"""


def test_kernels_run_without_a_writable_cache_and_warn(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    # Root ignores permissions, so a regular file blocks each directory instead.
    (tmp_path / "__pycache__").touch()
    blocked = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(script / "cache"))
    result = subprocess.run(
        [sys.executable, script], env=os.environ | blocked, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "2\n"), result.stderr
    assert "Set NUMBA_CACHE_DIR" in result.stderr
