"""What the host has. Troupe is not asked, so a GPU that it cannot use is a failure and no skip."""

import ctypes
import ctypes.util
import os
import sys
from pathlib import Path

_STUB_LIBRARY = 34
_NO_DEVICE = 100


def gpu_name() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    status = driver.cuInit(0)
    if status in (_STUB_LIBRARY, _NO_DEVICE):
        return None
    name = ctypes.create_string_buffer(256)
    status = status or driver.cuDeviceGetName(name, len(name), 0)
    return f"a GPU whose driver gives error {status}" if status else name.value.decode()


def borrow_libraries_from_pytorch() -> None:
    """Lets the programs that start from now on find cuBLASLt and NCCL, if the system has none."""
    for name in ("cublasLt", "nccl"):
        if not ctypes.util.find_library(name):
            for folder in sys.path:
                for library in Path(folder).glob(f"nvidia/*/lib/lib{name}.so.*"):
                    os.environ["LD_LIBRARY_PATH"] += f":{library.parent}"
