# Builds dist/orchestrator/:  uv run --isolated --no-dev --group bundle pyinstaller -y packaging/orchestrator.spec

import pkgutil
import shutil
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

HERE = Path(SPECPATH)
ROOT = HERE.parent
EXCLUDED_STDLIB = "antigravity distutils ensurepip idlelib lib2to3 readline this tkinter turtle turtledemo _tkinter".split()
UNBUNDLED = ["distributed", "sentence_transformers", "transformers", "torch"]

# Include all project modules, as many are imported dynamically, and the standard library for plugins and node code.
project_modules = collect_submodules("orchestrator")
grammars = [module.name for module in pkgutil.iter_modules() if module.name.startswith("tree_sitter_")]
stdlib_modules = [
    module
    for package in pkgutil.iter_modules()
    if package.name in sys.stdlib_module_names and package.name not in EXCLUDED_STDLIB
    for module in (collect_submodules(package.name, lambda name: ".test" not in name) if package.ispkg else [package.name])
]

analysis = Analysis(
    [str(HERE / "entry.py")],
    pathex=[str(ROOT)],
    hiddenimports=[*project_modules, *grammars, *stdlib_modules],
    excludes=[*UNBUNDLED, "readline", "tkinter", "setuptools"],  # setuptools has a hook that slows every start.
    binaries=collect_dynamic_libs("xllamacpp"),
    datas=[
        *collect_data_files("orchestrator"),
        *collect_data_files("orchestrator", include_py_files=True, includes=["teams/worker.py", "repair/*probe.py", "teams/examples/**/*.py"]),
        *collect_data_files("latex2mathml"),
        *copy_metadata("xllamacpp"),  # Its version is part of the prefix cache key.
        (str(ROOT / "recipes"), "orchestrator/recipes"),
    ],
)
program = EXE(PYZ(analysis.pure), analysis.scripts, name="orchestrator", exclude_binaries=True, upx=False)
output_directory = COLLECT(program, analysis.binaries, analysis.datas, name="orchestrator", upx=False).name
for extra in (HERE / ("install.ps1" if sys.platform == "win32" else "install.sh"), ROOT / "LICENSE"):
    shutil.copy(extra, output_directory)
