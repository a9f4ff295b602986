"""What pyproject.toml cannot say: the optional C kernel, and the pages' files moved inside `inspector`."""

import shutil
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

NATIVE = Path("segments/format/kernel/native")


class BuildWithPages(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            for folder in ("templates", "static"):
                target = Path(self.build_lib, "inspector", folder)
                shutil.rmtree(target, ignore_errors=True)
                shutil.copytree(folder, target)


kernel = Extension(
    "segments.format.kernel._native",
    sources=sorted(map(str, NATIVE.glob("*.c"))),
    depends=sorted(map(str, NATIVE.glob("*.h"))),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=["-O2", "-std=c11", "-Wall", "-Wextra", "-Wno-unused-parameter", "-fvisibility=hidden"],
    py_limited_api=True,
    # Without a compiler the install goes on, and the Python twin does the work.
    optional=True,
)

setup(
    ext_modules=[kernel],
    cmdclass={"build_py": BuildWithPages},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
