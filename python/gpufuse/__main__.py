"""Tells other build systems where pip put the header, the loader and the CMake package."""

import argparse

from ._programs import PREFIX

parser = argparse.ArgumentParser(prog="python -m gpufuse", description=__doc__)
parser.add_argument("--prefix", action="store_true", required=True, help="print the folder for CMAKE_PREFIX_PATH")
parser.parse_args()
print(PREFIX)
