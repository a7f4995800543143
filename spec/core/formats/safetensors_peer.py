"""Reads what cudev saved in a folder with the safetensors package. Then has the package write every type to
all.safetensors, saves each tensor's values as NAME.npy, and prints the names."""

import sys

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

folder = sys.argv[1]
OURS = {"f16": "f2", "bf16": ml_dtypes.bfloat16, "f32": "f4", "f64": "f8", "i32": "i4", "i64": "i8", "u8": "u1"}

tensors = {}
for name, dtype in OURS.items():
    (tensor,) = load_file(f"{folder}/{name}.safetensors").values()
    with open(f"{folder}/{name}.bytes", "rb") as file:
        assert (tensor.dtype, tensor.shape, tensor.tobytes()) == (np.dtype(dtype), (5, 7), file.read()), name
    tensors[name] = tensor

random = np.random.default_rng(1)
for name in ("int8", "int16", "uint16", "uint32", "uint64"):
    limits = np.iinfo(name)
    tensors[name] = random.integers(limits.min, min(limits.max, 2**63 - 1), (3, 50), name)
tensors["bool"] = random.random(9) < 0.5
for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"):
    tensors[name] = np.arange(256, dtype="u1").view(getattr(ml_dtypes, "float8_" + name))

save_file(tensors, f"{folder}/all.safetensors", metadata={"note": 'é "quoted"'})
for name, tensor in tensors.items():
    np.save(f"{folder}/{name}.npy", tensor.astype("i8" if tensor.dtype.kind in "iub" else "f8"))
    print(name)
