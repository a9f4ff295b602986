"""Make one archive of wheels, for a broker that has no compiler and no network.

The wheels suit the operating system, processor and Python version that run this script.
"""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INSTRUCTIONS = """Install with Python {python} on {platform}:

    python3 -m venv segscope
    segscope/bin/pip install --no-index --find-links {name} segscope
"""


def main(target: Path) -> None:
    python, platform = sysconfig.get_python_version(), sysconfig.get_platform()
    with tempfile.TemporaryDirectory() as scratch:
        wheels = Path(scratch, "wheels")
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--wheel-dir", wheels, ROOT], check=True)
        (ours,) = wheels.glob("segscope-*.whl")
        with zipfile.ZipFile(ours) as wheel:
            if not any(name.endswith(".abi3.so") for name in wheel.namelist()):
                sys.exit("The C kernel was not built. Make the bundle on a machine with a C compiler.")
        name = f"segscope-{ours.name.split('-')[1]}-py{python}-{platform}"
        (wheels / "INSTALL.txt").write_text(INSTRUCTIONS.format(python=python, platform=platform, name=name))
        shutil.copy(ROOT / "monitoring/alerts.yml", wheels)
        wheels.rename(Path(scratch, name))
        print(shutil.make_archive(str(target.resolve() / name), "gztar", scratch, name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
