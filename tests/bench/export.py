"""Writes a row's ONNX file, inputs and expected output. Runs in a worker."""

import json

import models
import numpy as np
import torch
from rows import Case, Row


@torch.no_grad()
def export(row: Row, case: Case, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.backends.mha.set_fastpath_enabled(False)  # it has no ONNX form
    model, inputs = models.build(row.model, row.batch)
    np.save(case.expected, model(*inputs.values()).numpy())
    float_bytes = sum(tensor.nbytes for tensor in model.state_dict().values())
    if row.precision == "fp16":
        model, inputs = model.half(), {name: value.half() for name, value in inputs.items()}
    names = {"input_names": list(inputs), "output_names": ["output"]}
    torch.onnx.export(model, tuple(inputs.values()), str(case.model), opset_version=17, dynamo=False, **names)
    (case.folder / "inputs").mkdir()
    for name, value in inputs.items():
        np.save(case.folder / "inputs" / f"{name}.npy", value.numpy())
    if row.precision == "fp32":
        float_bytes = case.model.stat().st_size
    (case.folder / "facts.json").write_text(json.dumps({"float_bytes": float_bytes}))
