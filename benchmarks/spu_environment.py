"""Find or set up SPU's own environment: it needs an older Python and NumPy than Tercet does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REQUIREMENTS = ["spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4"]
FOLDER = Path(__file__).resolve().parent / ".spu-env"
OVERRIDE = "TERCET_SPU_ENV"
WAYS_OUT = f"Set {OVERRIDE} to an environment that has SPU, or pass --no-peer."


def spu_python() -> Path:
    if existing := os.environ.get(OVERRIDE):
        python = Path(existing, "bin", "python")
        if not python.exists():
            sys.exit(f"{OVERRIDE} must name a virtual environment, but there is no {python}")
        return python
    python, stamp = FOLDER / "bin" / "python", FOLDER / "installed"
    if not (python.exists() and stamp.exists() and stamp.read_text().split() == REQUIREMENTS):
        print(f"Installing SPU into {FOLDER}", file=sys.stderr)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", *REQUIREMENTS]
        for command in [_supported_python(), "-m", "venv", "--clear", FOLDER], [python, *install]:
            if subprocess.run(command, stdout=sys.stderr).returncode:
                sys.exit(f"SPU could not be installed. {WAYS_OUT}")
        stamp.write_text("\n".join(REQUIREMENTS))
    return python


def _supported_python() -> str:
    # Run each one, since a version manager's shim can exist without its interpreter.
    probe = "import sys; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])"
    for python in filter(None, map(shutil.which, [sys.executable, "python3.11", "python3.10"])):
        if subprocess.run([python, "-c", probe], capture_output=True).returncode == 0:
            return python
    sys.exit(f"SPU needs python3.10 or python3.11, and neither is on the PATH. {WAYS_OUT}")
