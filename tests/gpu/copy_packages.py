"""Copies installed Python packages, with their licences. Arguments: FOLDER PACKAGE..."""

import shutil
import sys
from importlib import metadata
from pathlib import Path

folder, *packages = sys.argv[1:]
for package in packages:
    for file in metadata.files(package):
        # Scripts lie outside the packages' folder, and bytecode suits one version of Python.
        if file.parts[0] != ".." and file.suffix != ".pyc":
            copy = Path(folder, file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.locate(), copy)
