"""Markdown tables from results.json. A table leaves out the rows and columns that were not measured."""

import statistics
from collections.abc import Callable
from typing import Any

from rows import CPU_PEERS, MATMUL, QUANTIZED, Record

Column = tuple[str, Callable[[Record], str]]

PEER_NAMES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "torch-fp32": "PyTorch fp32",
    "torch-fp16": "PyTorch fp16",
    "torch-compile": "torch.compile",
}

# An H100's limits: the host's time for a launch, its copy bandwidth and cuBLAS's rates, doubled from fp16 for int8.
LAUNCH_MS = 5.1e-3
BYTES_PER_MS = 3.0e9
FLOPS_PER_MS = {"fp32": 52e9, "fp16": 746e9} | dict.fromkeys(QUANTIZED, 2 * 746e9)


def ours(row: Record, key: str) -> Any:
    return row["sides"]["ours"][key]


def ratio(row: Record, peer: str) -> float:
    return float(ours(row, "median_ms") / row["sides"][peer]["median_ms"])


def paired_ratio(row: Record) -> float:
    """Against the faster of the CPU's peers: the median ratio of turns that were taken one after the other."""
    faster = min((row["sides"][peer] for peer in CPU_PEERS), key=lambda side: float(side["median_ms"]))
    return float(statistics.median(a / b for a, b in zip(ours(row, "turns_ms"), faster["turns_ms"], strict=False)))


def timed_beside(rows: list[Record], peer: str) -> list[Record]:
    return [r for r in rows if all("median_ms" in r["sides"].get(side, {}) for side in ("ours", peer))]


def ms(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}" if value < 10 else f"{value:.1f}"


def mb(value: float) -> str:
    return f"{value / 1e6:.1f}"


def cell(row: Record, column: Column) -> str:
    try:
        return column[1](row)
    except KeyError:
        return ""


def table(title: str, rows: list[Record], columns: list[Column]) -> list[str]:
    """The first column decides which rows appear."""
    rows = [row for row in rows if cell(row, columns[0])]
    columns = [column for column in columns if any(cell(row, column) for row in rows)]
    lines = [["Model", "Batch", "Precision", *(name for name, _ in columns)]]
    lines += [["---", "---:", "---", *["---:"] * len(columns)]]
    lines += [[r["model"], str(r["batch"]), r["precision"], *(cell(r, column) for column in columns)] for r in rows]
    return [f"## {title}", "", *(f"| {' | '.join(line)} |" for line in lines), ""] if rows else []


def peer_columns(peer: str) -> list[Column]:
    return [
        (f"{PEER_NAMES[peer]}, ms", lambda r: ms(r["sides"][peer]["median_ms"])),
        ("Ours ÷ theirs", lambda r: f"{ratio(r, peer):.2f}"),
        ("Their error", lambda r: f"{r['sides'][peer]['error']:.1e}"),
    ]


def time_table(title: str, rows: list[Record], *more: Column) -> list[str]:
    columns: list[Column] = [
        ("Ours, ms", lambda r: ms(ours(r, "median_ms")) if "median_ms" in r["sides"]["ours"] else "none"),
        ("Launches", lambda r: str(ours(r, "dispatches"))),
        ("Error", lambda r: f"{ours(r, 'error'):.1e}"),
        ("Error from source", lambda r: f"{ours(r, 'source_error'):.1e}"),
        *(column for peer in PEER_NAMES for column in peer_columns(peer)),
        ("Ours ÷ the faster", lambda r: f"{paired_ratio(r):.2f}"),
    ]
    lines = table(title, rows, [*columns, *more])
    beside = {name: [ratio(row, peer) for row in timed_beside(rows, peer)] for peer, name in PEER_NAMES.items()}
    beside["the faster one"] = [paired_ratio(r) for r in rows if all(timed_beside([r], peer) for peer in CPU_PEERS)]
    for name, ratios in beside.items():
        if ratios:
            summary = f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
            lines += [f"Our time over {name}'s, {len(ratios)} of {len(rows)} rows: {summary}.", ""]
    return lines


def quantized_table(rows: list[Record]) -> list[str]:
    by_name = {(r["model"], r["batch"], r["precision"]): r for r in rows}

    def beside(precision: str) -> Column:
        return f"Ours in {precision}, ms", lambda r: ms(ours(by_name[r["model"], r["batch"], precision], "median_ms"))

    yardstick = "Error ÷ their best", lambda r: f"{ours(r, 'error') / r['sides']['model']['onnxruntime_error']:.2f}"
    chosen = [row for row in rows if row["precision"] in QUANTIZED]
    return time_table("Quantized", chosen, yardstick, beside("fp32"), beside("fp16"))


def product_table(rows: list[Record]) -> list[str]:
    def rate(side: Record) -> float:
        return float(2 * 4096**3 / side["median_ms"] / 1e9)

    def theirs(row: Record) -> Record:
        sides: dict[str, Record] = row["sides"]
        return sides.get(f"torch-{row['precision']}") or sides["onnxruntime"]

    columns: list[Column] = [
        ("Ours, TFLOP/s", lambda r: f"{rate(r['sides']['ours']):.3g}"),
        ("Peer, TFLOP/s", lambda r: f"{rate(theirs(r)):.3g}"),
        ("Share", lambda r: f"{rate(r['sides']['ours']) / rate(theirs(r)):.0%}"),
        ("Error", lambda r: f"{ours(r, 'error'):.1e}"),
    ]
    return table("One 4096³ product (on a GPU the peer is cuBLAS)", rows, columns)


def floor_table(rows: list[Record]) -> list[str]:
    columns: list[Column] = [
        ("Ours", lambda r: ms(ours(r, "median_ms"))),
        ("Launches × 5.1 µs", lambda r: ms(ours(r, "dispatches") * LAUNCH_MS)),
        ("Bytes ÷ 3 TB/s", lambda r: ms(ours(r, "bytes") / BYTES_PER_MS)),
        ("FLOPs ÷ cuBLAS's rate", lambda r: ms(ours(r, "flops") / FLOPS_PER_MS[r["precision"]])),
    ]
    return table("Floors on an H100, ms", rows, columns)


def bundle_table(rows: list[Record]) -> list[str]:
    columns: list[Column] = [
        ("Bundle, MB", lambda r: mb(ours(r, "bundle_bytes"))),
        ("Of the fp32 model", lambda r: f"{ours(r, 'bundle_bytes') / r['sides']['model']['float_bytes']:.0%}"),
        ("Weights on the device, MB", lambda r: mb(ours(r, "weight_bytes") + ours(r, "persistent_bytes"))),
        ("Compile, s", lambda r: f"{ours(r, 'compile_s'):.0f}"),
        ("Loaded from", lambda r: str(ours(r, "code_kind"))),
        ("Load, ms", lambda r: ms(ours(r, "load_ms"))),
        ("Runs with the same bits", lambda r: str(ours(r, "same_bits_runs"))),
    ]
    return table("Bundles", rows, columns)


def start_up_table(rows: list[Record]) -> list[str]:
    columns: list[Column] = [
        ("From binaries", lambda r: ms(ours(r, "first_result_ms"))),
        ("From source", lambda r: ms(ours(r, "source_first_result_ms"))),
        ("Source ÷ binaries", lambda r: f"{ours(r, 'source_first_result_ms') / ours(r, 'first_result_ms'):.0f}"),
        ("The driver's start, not included", lambda r: ms(ours(r, "context_ms"))),
        ("ONNX Runtime", lambda r: ms(r["sides"]["onnxruntime"]["first_result_ms"])),
    ]
    return table("To the first result with the driver's cache empty, ms", rows, columns)


def memory_table(rows: list[Record]) -> list[str]:
    def net(row: Record) -> int:
        return int(ours(row, "run_peak_bytes") - ours(row, "driver_peak_bytes"))

    def planned(row: Record) -> int:
        return sum(ours(row, key) for key in ("weight_bytes", "persistent_bytes", "scratch_bytes", "io_bytes"))

    columns: list[Column] = [
        ("A run, less the driver's own", lambda r: mb(net(r))),
        ("Weights", lambda r: mb(ours(r, "weight_bytes"))),
        ("Prepare-stage outputs", lambda r: mb(ours(r, "persistent_bytes"))),
        ("Arenas", lambda r: mb(ours(r, "scratch_bytes"))),
        ("÷ the largest live set", lambda r: f"{ours(r, 'scratch_bytes') / max(1, ours(r, 'live_bytes')):.2f}"),
        ("Inputs and outputs", lambda r: mb(ours(r, "io_bytes"))),
        ("Run ÷ their sum", lambda r: f"{net(r) / planned(r):.2f}"),
        ("gpufusec", lambda r: mb(ours(r, "compile_peak_bytes"))),
        ("÷ the fp32 model", lambda r: f"{ours(r, 'compile_peak_bytes') / r['sides']['model']['float_bytes']:.2f}"),
    ]
    return table("Peak memory, MB", rows, columns)


def heading(results: Record) -> list[str]:
    rows = results["rows"]
    devices = sorted({r["sides"]["ours"]["device"] for r in rows if "device" in r["sides"]["ours"]})
    versions = {
        f"{PEER_NAMES[name] if name in CPU_PEERS else 'PyTorch'} {side['version']}"
        for row in rows
        for name, side in row["sides"].items()
        if name in PEER_NAMES and "version" in side
    }
    facts = "; ".join([*devices, f"{results['cores']} cores", *sorted(versions)])
    return [f"# `{results['command']}`", "", f"{facts}.", ""]


def failures(rows: list[Record]) -> list[str]:
    lines = [
        f"- {r['model']}:{r['batch']}:{r['precision']} failed to {step}: {why}"
        for r in rows
        for step, why in r["failures"].items()
    ]
    return ["## Failures", "", *lines, ""] if lines else []


def markdown(results: Record) -> str:
    rows = results["rows"]
    models = [row for row in rows if row["model"] != MATMUL]
    lines = heading(results)
    lines += floor_table(models) if results["machine"] == "nvidia" else []
    lines += bundle_table(rows) + start_up_table(rows) + memory_table(rows)
    lines += product_table([row for row in rows if row["model"] == MATMUL]) + quantized_table(models)
    for precision in ("fp32", "fp16"):
        lines += time_table(precision, [row for row in models if row["precision"] == precision])
    return "\n".join(lines + failures(rows)).rstrip()
