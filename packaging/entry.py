"""Entry point of the standalone bundle."""

import os
import sys

from orchestrator.cli import main


def restore_environment() -> None:
    """Stop subprocesses from loading the bundled libraries. The dynamic loader has already read its search path."""
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]  # A nested bundle process then initializes from scratch.
    if sys.platform == "win32":
        import ctypes

        os.add_dll_directory(sys._MEIPASS)  # Unlike SetDllDirectoryW, this is not inherited.
        ctypes.windll.kernel32.SetDllDirectoryW(None)
    elif sys.platform == "linux":
        os.environ.pop("LD_LIBRARY_PATH", None)
        if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
            os.environ["LD_LIBRARY_PATH"] = original


restore_environment()
if sys.argv[1:3] == ["-P", "-m"]:  # Here `sys.executable` is the bundle, so it runs a module as Python would.
    import runpy

    del sys.argv[:3]
    runpy.run_module(sys.argv[0], run_name="__main__")
else:
    main()
