"""Holds what the module declares with ctypes to the installed header, by having a C compiler check it."""

import ctypes
import re
import subprocess

import gpufuse
from gpufuse import _loader

HEADER = gpufuse.PREFIX / "include/gpufuse/gpufuse.h"
DECLARED = vars(_loader)


def test_structures_and_constants():
    facts = [f"{name} == {value}" for name, value in DECLARED.items() if name.startswith("GFB_")]
    facts += [f"GFB_ERROR_{status.name} == {status.value}" for status in gpufuse.Status if status > 0]
    for name, structure in DECLARED.items():
        if not isinstance(structure, type) or not issubclass(structure, ctypes.Structure):
            continue
        for field, _ in structure._fields_:
            place = getattr(structure, field)
            facts += [f"offsetof({name}, {field}) == {place.offset}", f"sizeof(({name} *)0)->{field} == {place.size}"]
        if name.endswith(("_options", "_error")):  # Python allocates these
            facts.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
    source = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    subprocess.run(["cc", "-fsyntax-only", "-include", HEADER, "-xc", "-"], input=source, text=True, check=True)


def test_every_status_has_a_name():
    assert set(re.findall(r"GFB_ERROR_(\w+) =", HEADER.read_text())) == set(gpufuse.Status.__members__) - {"COMPILE"}


def test_functions_take_as_many_arguments():
    prototypes = dict(re.findall(r"GFB_API [^(;]*?(gfb_\w+)\(([^)]*)\);", HEADER.read_text()))
    for name, function in DECLARED.items():
        if hasattr(function, "argtypes"):
            assert len(function.argtypes) == len(prototypes[name].split(",")) - (prototypes[name] == "void"), name
