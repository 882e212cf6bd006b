"""Makes a quantized form of an exported model with ONNX Runtime's quantizer, as a user would. Runs in a worker."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
from measure import relative_error
from onnxruntime import quantization
from rows import Case, Row


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed: dict[str, np.ndarray]) -> None:
        self.left = [feed]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def write_model(form: str, source: str, target: str, feed: dict[str, np.ndarray]) -> None:
    if form == "dynamic":
        quantization.quantize_dynamic(source, target)
    elif form == "int4":
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32)
        quantizer.process()
        onnx.save(quantizer.model.model, target)
    else:
        layout = quantization.QuantFormat.QDQ if form == "qdq" else quantization.QuantFormat.QOperator
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, target, Calibration(feed), quant_format=layout, per_channel=True, activation_type=unsigned
        )


def quantize(row: Row, case: Case, original: Case) -> None:
    """Also notes ONNX Runtime's own error on the result, which is the yardstick for ours."""
    shutil.copytree(original.folder, case.folder, dirs_exist_ok=True)
    source = case.model.rename(case.folder / "float.onnx")  # the quantizer writes files beside its input
    feed = {name: np.load(path) for name, path in case.inputs.items()}
    write_model(row.precision, str(source), str(case.model), feed)
    source.unlink()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # its fastest kernels overflow without VNNI
    output = onnxruntime.InferenceSession(str(case.model), options).run(None, feed)[0]
    facts = original.facts | {"onnxruntime_error": relative_error(output, case)}
    (case.folder / "facts.json").write_text(json.dumps(facts))
