"""The extra `gpufuse[cpu]`: Intel's OpenCL runtime, for a machine that has no driver.

pip cannot register a driver with the system. The wheel has Khronos's libOpenCL beside the driver, and that library
also loads what OCL_ICD_FILENAMES names.
"""

import ctypes
import functools
import os
import warnings
from pathlib import Path


def _system_has_driver() -> bool:
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    names_one_driver = vendors.suffix == ".icd" or ".so" in vendors.suffixes
    return names_one_driver or any(vendors.glob("*.icd"))


@functools.cache
def _driver() -> Path | None:
    if _system_has_driver():
        return None
    from importlib import metadata  # slow to import, and few machines get here

    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return None
    driver = next((Path(file.locate()).resolve() for file in files if file.name == "libintelocl.so"), None)
    if " " in str(driver):
        warnings.warn(
            f"Intel's OpenCL runtime fails in a path with a space; install it elsewhere: {driver}", stacklevel=1
        )
    return driver


def child_environment() -> dict[str, str]:
    """The environment in which gpufusec and gpufuse see the same devices as this process."""
    environment = dict(os.environ)
    if driver := _driver():
        environment.setdefault("OCL_ICD_FILENAMES", str(driver))
        folders = [environment.get("LD_LIBRARY_PATH"), str(driver.parent)]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return environment


@functools.cache
def load() -> None:
    """Call before the loader looks for libOpenCL: it then gets the one that is already in the process."""
    if driver := _driver():
        os.environ.setdefault("OCL_ICD_FILENAMES", str(driver))
        ctypes.CDLL(str(driver))  # first, as it alone knows where the libraries lie that both need
        ctypes.CDLL(str(driver.with_name("libOpenCL.so.1")))
