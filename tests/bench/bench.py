"""Measures gpufuse beside other runtimes on the same machine, in the same run.

  ./dev bench cpu                                  the zoo and its int8 forms, beside ONNX Runtime and OpenVINO
  ./dev bench cpu others --tune rapid              three models of other families, tuned
  ./dev bench nvidia                               fp32, fp16 and int8 at batch 1 and 32, beside PyTorch and cuBLAS
  ./dev bench nvidia headline::fp16 --peers none --profile
  ./dev bench layers --seed 7                      hundreds of single layers on an H100, ranked by time over floor
  ./dev bench cpu-layers --count 116               the same in fp32 on the CPU, beside ONNX Runtime
  ./dev bench decode smollm2-int4 whisper          generation on the CPU, from exporters' folders; see decode.py
  ./dev bench nvidia-decode llama:512,4096         the same on an H100, at those positions; see decode_nvidia.py
  ./dev bench ranges net.onnx 1x12 4x128 --flags='--dim batch=1..32 --dim length=1..512'
                                                   a bundle with ranges on an H100, beside bundles for just those sizes
  ./dev bench cpu-ranges ...                       the same on the CPU
  ./dev bench report results.json --chart chart.svg

A row is MODELS[:BATCHES[:PRECISIONS]], each part a list with commas.
  models      mobilenet_v2 resnet50 vit_b_16 minilm (together: headline), efficientnet_b0 lraspp (all six: zoo),
              squeezenet1_1 inception_v3 maxvit_t (others), distilgpt2, matmul_4096,
              those of other_models.py, or any torchvision classifier
  precisions  fp32 fp16 qdq qoperator dynamic int4, or int8 for whichever of qdq and dynamic suits the model

It writes results.json, results.md and log.txt as it goes, and exits 1 if any step failed or any error is too large.
"""

import argparse
import json
import os
import shlex
import signal
import sys
from pathlib import Path

import report
from rows import PEERS, Record, expand
from worker import Failure

ROOT = Path(__file__).resolve().parents[2]

MACHINES: dict[str, Record] = {
    "cpu": {
        "rows": ["zoo", "mobilenet_v2,resnet50::qdq,qoperator", "minilm::dynamic"],
        "batches": [1],
        "precisions": ["fp32"],
        "peers": ["onnxruntime", "openvino"],
        "device": "Portable Computing Language",
        "rounds": 9,
        "seconds": 0.5,
        "start_up": True,
        "memory": True,
        "prepare_limit": 7200,
        "step_limit": 3600,
    },
    "nvidia": {
        "rows": ["zoo::fp16", "matmul_4096", "headline::fp32", "resnet50::int8"],
        "batches": [1, 32],
        "precisions": ["fp32", "fp16"],
        "peers": ["torch-fp32", "torch-fp16", "torch-compile"],
        "device": "NVIDIA",
        "rounds": 1,
        "seconds": 0.4,
        "start_up": False,
        "memory": False,
        "prepare_limit": 300,
        "step_limit": 120,
    },
}

SWEEPS = {"layers": ("nvidia", "torch-compile"), "cpu-layers": ("cpu", "onnxruntime")}
RANGES = {"ranges": "nvidia", "cpu-ranges": "cpu"}


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_folders(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--bin", type=absolute, default=ROOT / "build/release/bin", help="the folder of gpufusec and gpufuse")
    add("--work", type=absolute, default=ROOT / "build/bench", help="keeps models and bundles for the next time")


def add_common_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_folders(parser)
    add("--out", type=absolute, default=ROOT / "build/bench/results", help="the folder for the results")
    add("--device", help="as for gpufusec")
    add("--targets", nargs="+", default=["native"], help="as for gpufusec")
    add("--tune", choices=["none", "rapid", "normal", "exhaustive"], default="none", help="as for gpufusec")
    add("--tuning-file", type=absolute, help="as for gpufusec")
    add("--flags", default="", help="more flags for gpufusec, as --flags='...'")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many tasks prepare at once")
    add("--step-limit", type=float, metavar="S", help="for each step after preparing, a row's tuning among them")


def add_layer_options(parser: argparse.ArgumentParser, peer: str) -> None:
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help="only the layers of these kinds; see layer_kinds.py")
    add("--seed", type=int, default=0, help="draws the layers")
    add("--count", type=int, default=336, help="of the layers")
    add("--peers", nargs="+", choices=[peer, "none"], default=[peer], help="to measure beside")
    add("--check", action=argparse.BooleanOptionalAction, default=True, help="compare each result with the peer's")
    add("--rounds", type=int, help="how many turns each side takes")
    add("--channels-first", action="store_true", help="give images as at a model's ends, and not as inside it")
    add_common_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("rows", nargs="*", metavar="ROW", help="what to measure")
    add("--peers", nargs="+", choices=[*PEERS, "none"], help="whom to measure it beside")
    add_common_options(parser)
    add("--rounds", type=int, help="how many turns each side takes")
    add("--seconds", type=float, help="the length of a turn")
    add("--profile", action="store_true", help="write each row's launches to profiles.txt")
    add("--from-source", action="store_true", help="also check the error without the stored binaries")
    add("--repeat", type=int, default=0, metavar="N", help="check that N runs give the same bits")
    add("--start-up", action=switch, help="time the first result, with the driver's cache empty")
    add("--memory", action=switch, help="measure the peak memory of a run and of gpufusec")
    add("--prepare-limit", type=float, metavar="S", help="after that long, time what is ready and drop the rest")


def add_range_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=absolute, help="an ONNX file")
    add("sizes", nargs="*", metavar="AxB", help="a value for each range in --flags, in their order")
    add("--draws", type=int, default=0, metavar="N", help="also compare with ONNX Runtime at so many drawn sizes")
    add("--rounds", type=int, default=9, help="how many turns each side takes")
    add("--seconds", type=float, default=0.2, help="the length of a turn")
    add_common_options(parser)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="machine", required=True)
    for machine, defaults in MACHINES.items():
        command = commands.add_parser(machine, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        add_model_options(command)
        command.set_defaults(**defaults)
    for sweep, (machine, peer) in SWEEPS.items():
        command = commands.add_parser(sweep, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        add_layer_options(command, peer)
        command.set_defaults(step_limit=300, **{key: MACHINES[machine][key] for key in ("device", "rounds")})
    for name, machine in RANGES.items():
        command = commands.add_parser(name, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        add_range_options(command)
        command.set_defaults(step_limit=600, device=MACHINES[machine]["device"], peers=[])
    command = commands.add_parser("decode", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    command.add_argument("folders", nargs="+", type=absolute, metavar="FOLDER", help="of an exported model")
    command.add_argument("--rounds", type=int, default=9, help="how many turns each side takes")
    add_folders(command)
    command = commands.add_parser("nvidia-decode", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    command.add_argument("folders", nargs="+", metavar="FOLDER[:POSITIONS]", help="of an exported model")
    command.add_argument("--peers", nargs="+", choices=["torch-compile", "none"], default=["torch-compile"])
    command.add_argument("--seconds", type=float, default=0.2, help="the length of a turn")
    add_common_options(command)
    command.set_defaults(step_limit=300, device="NVIDIA")
    command = commands.add_parser("report")
    command.add_argument("files", nargs="+", type=Path, help="results of one machine; a later file's rows win")
    command.add_argument("--chart", type=Path, help="a picture to draw, .svg or .png")
    options = parser.parse_args()
    if options.machine in MACHINES:
        try:
            rows = [row for text in options.rows for row in expand(text, options.batches, options.precisions)]
        except ValueError as error:
            parser.error(str(error))
        options.rows = list(dict.fromkeys(rows))
    if "peers" in options:
        options.peers = [peer for peer in options.peers if peer != "none"]
        options.log = options.out / "log.txt"
    return options


def print_report(options: argparse.Namespace) -> int:
    runs = [json.loads(file.read_text()) for file in options.files]
    rows = {(row["model"], row["batch"], row["precision"]): row for run in runs for row in run["rows"]}
    results = runs[-1] | {"rows": list(rows.values())}
    print(report.markdown(results))
    if options.chart:
        import chart  # only this needs matplotlib

        chart.draw(results, options.chart)
    return 0


def measure(options: argparse.Namespace) -> int:
    from ours import Ours  # these need NumPy, which --help and the tables do not
    from prepare import Preparation
    from results import Results
    from timing import Timing

    for folder in (options.work, options.out):
        folder.mkdir(parents=True, exist_ok=True)
    for name in ("log.txt", "profiles.txt"):
        (options.out / name).unlink(missing_ok=True)
    ours = Ours(options)
    print(ours.devices(), flush=True)  # fails at once where the programs or the driver are missing
    about = {"machine": options.machine, "command": shlex.join(["./dev", "bench", *sys.argv[1:]])}
    results = Results(options.out, about | {"cores": len(os.sched_getaffinity(0))}, options.rows)
    preparation = Preparation(options, ours, results)
    try:
        preparation.run()
        Timing(options, ours, results, preparation).run()
    finally:
        preparation.close()
    print(f"\n{report.markdown(results.whole())}\n\nThe results are in {options.out}")
    return int(results.failed)


def main() -> int:
    options = parse()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the results so far are written, and the workers end with us
    try:
        if options.machine in SWEEPS:
            import layers  # only this needs onnx

            return layers.measure(options)
        if options.machine == "decode":
            import decode

            return decode.measure(options)
        if options.machine == "nvidia-decode":
            import decode_nvidia

            return decode_nvidia.measure(options)
        if options.machine in RANGES:
            import ranges

            return ranges.measure(options)
        return print_report(options) if options.machine == "report" else measure(options)
    except (Failure, OSError, ValueError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
