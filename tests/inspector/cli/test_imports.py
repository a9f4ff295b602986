"""A command loads only what its flags and its files call for."""

import subprocess
import sys

from tests.support.checkout import ROOT
from tests.support.sized_logs import LOG, write_log_dir

NEVER = {"django", "plotly", "tqdm", "segments.engine", "segments.repair", "segments.disk.sandbox", "hashlib", "xml"}


def loaded_by(*arguments):
    program = "import sys; from inspector.cli.main import main; print(main(sys.argv[1:]), *sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=ROOT, capture_output=True, text=True)
    code, *modules = done.stdout.splitlines()[-1].split()
    assert code == "0" and "argparse" in modules, done.stderr
    return set(modules)


def test_a_plain_check_loads_no_optional_feature(tmp_path):
    (log_dir := tmp_path / "data").mkdir()
    write_log_dir(log_dir, "170b", 1000)
    optional = {
        "inspector.report",
        "segments.doctor.stop",
        "segments.doctor.explain.kinds",
        "segments.disk.containers",
        "segments.payloads.registry",
        "segments.insight.coordinators",
        "segments.insight.settings.pasted_text",
    }
    assert not loaded_by("check", log_dir) & (NEVER | optional)


def test_a_plain_dump_loads_no_optional_feature(tmp_path):
    write_log_dir(tmp_path, "170b", 1000)
    optional = {"segments.doctor", "segments.disk.inventory", "segments.payloads.internal"}
    assert not loaded_by("dump", tmp_path / LOG) & (NEVER | optional)


def test_a_repair_that_only_plans_does_not_load_the_engine(tmp_path):
    (log_dir := tmp_path / "data").mkdir()
    write_log_dir(log_dir, "170b", 1000)
    assert not loaded_by("repair", log_dir) & {"django", "segments.engine", "segments.payloads.registry"}
