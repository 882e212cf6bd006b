"""Writes a row's ONNX file, inputs and expected output. Runs in a worker."""

import json

import models
import numpy as np
import onnx
import torch
from rows import Case, Row


def store_in_half(case: Case) -> None:
    """For the bare product. Exporting it in half would run it in half, which takes most processors minutes."""
    model = onnx.load(case.model)
    for weight in model.graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight).astype("f2"), weight.name))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    onnx.save(model, case.model)


@torch.no_grad()
def export(row: Row, case: Case, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.backends.mha.set_fastpath_enabled(False)  # it has no ONNX form
    model, inputs = models.build(row.model, row.batch)
    np.save(case.expected, model(*inputs.values()).numpy())
    names = {"input_names": list(inputs), "output_names": ["output"]}
    torch.onnx.export(model, tuple(inputs.values()), str(case.model), opset_version=17, dynamo=False, **names)
    (case.folder / "facts.json").write_text(json.dumps({"float_bytes": case.model.stat().st_size}))
    if row.precision == "fp16":
        store_in_half(case)
    (case.folder / "inputs").mkdir()
    for name, value in inputs.items():
        np.save(case.folder / "inputs" / f"{name}.npy", (value.half() if row.precision == "fp16" else value).numpy())
