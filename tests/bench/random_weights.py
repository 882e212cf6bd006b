"""Random weights for a decoder's graph that came without its file of them, so that a large model travels light."""

from pathlib import Path

import numpy as np
import onnx

BLOCK_ELEMENTS = (1 << 22) + 1  # a tensor repeats one block from a place of its own, which is quick
WEIGHT_SPREAD = 0.02
FIELD_SPREAD = 4.6  # of 4 random bits


def draw(tensor: onnx.TensorProto, normal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count, dtype = int(np.prod(tensor.dims)), onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if dtype == np.uint8:  # a field of 0 has no opposite, and would give the weights a mean
        fields = rng.integers(1, 16, (2, min(count, BLOCK_ELEMENTS)), np.uint8)
        return np.resize(fields[0] | fields[1] << 4, count)
    if tensor.name in ("cos_cache", "sin_cache"):
        positions, pairs = tensor.dims
        angles = np.outer(np.arange(positions), 1e4 ** -(np.arange(pairs) / pairs))
        return (np.cos if tensor.name == "cos_cache" else np.sin)(angles).astype(dtype)
    block = np.roll(normal, rng.integers(BLOCK_ELEMENTS))[:count]
    if tensor.name.endswith("scales"):
        block = (1 + block / 10) * WEIGHT_SPREAD / FIELD_SPREAD
    elif "norm" in tensor.name and tensor.name.endswith("weight"):
        block = 1 + block / 10
    else:
        block = block * WEIGHT_SPREAD
    return np.resize(block.astype(dtype), count)


def complete(model: Path, folder: Path) -> Path:
    """The model itself if its weights are there, or else a copy in that folder with random ones."""
    graph = onnx.load(model, load_external_data=False).graph
    places = [({entry.key: entry.value for entry in t.external_data}, t) for t in graph.initializer if t.external_data]
    files = {place["location"] for place, _ in places}
    if all((model.parent / file).exists() for file in files):
        return model
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    normal = rng.standard_normal(BLOCK_ELEMENTS, np.float32)
    for name in files:
        with (folder / name).open("wb") as file:
            for place, tensor in places:
                if place["location"] == name:
                    file.seek(int(place.get("offset", 0)))
                    draw(tensor, normal, rng).tofile(file)
    copy = folder / model.name
    copy.write_bytes(model.read_bytes())
    return copy
