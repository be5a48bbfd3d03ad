import sys

import pytest

from hetdb.preloading import start_preloading, wait_for_preloading


def test_modules_are_imported_in_the_background_and_errors_are_deferred(tmp_path, monkeypatch):
    (tmp_path / "broken_library.py").write_text("raise RuntimeError('broken')")
    (tmp_path / "slow_library.py").write_text(
        "import threading\nis_main = threading.current_thread() is threading.main_thread()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    switch_interval = sys.getswitchinterval()
    start_preloading(["broken_library", "slow_library"])
    wait_for_preloading()
    assert sys.modules.pop("slow_library").is_main is False
    assert sys.getswitchinterval() == pytest.approx(switch_interval, abs=2e-6)
    with pytest.raises(RuntimeError, match="broken"):
        __import__("broken_library")
