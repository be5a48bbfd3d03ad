import os
import subprocess
import sys


def test_redirected_output_is_utf8_under_a_windows_code_page(small):
    command = [sys.executable, "-m", "hetdb", "sql", small.path, "select 'Z′' as rule"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert "Z′" in output.decode("utf-8")
    command[-1] = 'select "Z′"'
    result = subprocess.run(command, env=environment, capture_output=True)
    assert (result.returncode, "Z′" in result.stderr.decode("utf-8")) == (2, True)
