"""Reads a kernel's figures from what each of four compilers prints."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Instruction:
    """Most are none of these. Each lane of a packed multiplication, and each term of a dot product, counts."""

    products: float = 0
    integer_products: float = 0  # which may be of addresses
    loads: float = 0
    target: int | None = None  # of a branch, as a place in the code


@dataclass(frozen=True)
class Figures:
    registers: int  # 32-bit words of one work-item
    spills: int  # in the compiler's own unit
    scratch_bytes: int
    products_a_load: float | None  # in the main loop, if there is one


def products_a_load(code: list[Instruction]) -> float | None:
    """A loop ends with its last branch back. The main one is the innermost that multiplies most."""
    ends = {each.target: i for i, each in enumerate(code) if each.target is not None and each.target <= i}
    loops = [range(start, end + 1) for start, end in ends.items()]
    loops = [loop for loop in loops if any(code[i].loads for i in loop)]
    innermost = [a for a in loops if not any(b != a and b.start in a and b[-1] in a for b in loops)]
    counts = [
        (
            sum(code[i].products for i in loop) or sum(code[i].integer_products for i in loop),
            sum(code[i].loads for i in loop),
        )
        for loop in innermost
    ]
    products, loads = max(counts, default=(0, 0))
    return products / loads if products else None


def number(pattern: str, text: str, absent: int | None = None) -> int:
    found = re.findall(pattern, text, re.MULTILINE)
    if found:
        return int(found[-1])
    if absent is None:
        raise ValueError(f"the compiler printed nothing like '{pattern}'")
    return absent


def weigh(line: str, weights: dict[str, int]) -> int:
    return next((weight for pattern, weight in weights.items() if re.search(pattern, line)), 0)


def branch_target(line: str, pattern: str, lines: list[str]) -> int | None:
    branch = re.search(pattern, line)
    return next(i for i, other in enumerate(lines) if other.startswith(f"{branch[1]}:")) if branch else None


def read_panfrost(text: str) -> Figures:
    """The machine code follows the last block of the compiler's own form. Branches count from the next instruction."""
    lines = re.findall(r"^   ([A-Z].*)", text[text.rindex("\n}") :], re.MULTILINE)
    code = []
    for i, line in enumerate(lines):
        branch = re.match(r"BRANCHZ.* offset:(-?\d+)", line)
        code.append(
            Instruction(
                weigh(line, {r"^FMA\.f32": 1, r"^FMA\.v2f16": 2, r"^IDP": 4}),
                weigh(line, {r"^IMUL\.v2": 2, r"^IMUL": 1}),
                weigh(line, {r"^(LOAD|LD_|TEX)": 1}),
                i + 1 + int(branch[1]) if branch else None,
            )
        )
    spills, scratch = number(r"(\d+):\d+ spills:fills", text), number(r"^scratch: (\d+)", text, absent=0)
    return Figures(number(r"(\d+) registers used", text), spills, scratch, products_a_load(code))


def read_freedreno(text: str) -> Figures:
    """It counts registers in fours, and no spills: those are the private stores of a kernel without scratch memory."""
    text = text.replace("MESA: info: ", "")
    lines = text[text.rindex("Native code") :].splitlines()
    code = []
    for line in lines:
        repeats = 1 + number(r"\(rpt(\d)\)", line, absent=0)
        code.append(
            Instruction(
                repeats * weigh(line, {r"\b(mad|mul)\.f": 1, r"\bdp2acc": 2, r"\bdp4acc": 4}),
                repeats * weigh(line, {r"\b(mull\.u|(mad|mul)\.[su](16|24))\b": 1}),
                weigh(line, {r"\b(ld[glp]|ldib|isam|sam)\b": 1}),
                branch_target(line, r"#(l\d+)", lines),
            )
        )
    scratch = number(r"^scratch: (\d+)", text, absent=0)
    spills = 0 if scratch else sum("stp." in line for line in lines)
    registers = max(4 * number(r"(\d+) full", text), 2 * number(r"(\d+) half", text))
    return Figures(registers, spills, scratch, products_a_load(code))


def read_ocloc(text: str) -> Figures:
    """A thread's registers are shared by as many work-items as the compiler finds room for, and it tells no more."""
    register_words = 8
    items = number(r"simd_size: +(\d+)", text)
    lines = text.splitlines()
    code = []
    for line in lines:
        share = min(number(r" \((\d+)\|M\d+\)", line, absent=0) / items, 1)
        code.append(
            Instruction(
                share * weigh(line, {r"\b(mad|mul) +\(\S+ +(\(\S+\s*)?\S+:h?f\b": 1, r"\bdp4a ": 4}),
                share * weigh(line, {r"\b(mad|mul) ": 1}),
                max(share, 1 / 2 if items == 32 else 1) * weigh(line, {r"\bsend.*(read|load|sampl|gather)": 1}),
                branch_target(line, r"\b(?:jmpi|while|goto\.b)\b.*?\b(L\d+)", lines),
            )
        )
    registers = number(r"grf_count: +(\d+)", text) * register_words // items
    spills, scratch = number(r"spill_size: +(\d+)", text, absent=0), number(r"private_size: +(\d+)", text, absent=0)
    return Figures(registers, spills, scratch, products_a_load(code))


def read_amdgpu(text: str) -> Figures:
    lines = text.splitlines()
    code = [
        Instruction(
            weigh(line, {r"v_dot4": 4, r"v_dot2|v_pk_(fma|mul)c?_f": 2, r"v_(fma\w*|mac|mad|mul)_f\d": 1}),
            weigh(line, {r"v_(mul|mad)(_lo)?_[iu]\d": 1}),
            weigh(line, {r"\b(\w+_load|ds_read|image_sample)": 1}),
            branch_target(line, r"s_c?branch\w* (\.\w+)", lines),
        )
        for line in lines
    ]
    spills = number(r"vgpr_spill_count: (\d+)", text) + number(r"sgpr_spill_count: (\d+)", text)
    return Figures(number(r"NumVgprs: (\d+)", text), spills, number(r"ScratchSize: (\d+)", text), products_a_load(code))


READERS: dict[str, Callable[[str], Figures]] = {
    "panfrost": read_panfrost,
    "freedreno": read_freedreno,
    "ocloc": read_ocloc,
    "amdgpu": read_amdgpu,
}
