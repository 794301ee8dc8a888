"""Looks tokens up in DistilGPT2's embedding table, then casts every weight to BF16, FP8 and HiFloat8.

Every result is compared bit for bit with NumPy, ml_dtypes or en_dtypes. The first run downloads 350 MB.

    pip install -e ".[examples]"
    python examples/distilgpt2_formats.py
"""

import time

import en_dtypes
import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import aclnn

MODEL = "distilbert/distilgpt2"
TEXT = "Paris has three small cats"
REFERENCES = {
    "BF16": ml_dtypes.bfloat16,
    "FLOAT8_E4M3FN": ml_dtypes.float8_e4m3fn,
    "FLOAT8_E5M2": ml_dtypes.float8_e5m2,
    "HIFLOAT8": en_dtypes.hifloat8,
}


def look_up(table: NDArray[np.float32]) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # needed from tokenizers 1.0 on
        tokenizer = tokenizer.compile()
    ids = np.array(tokenizer.encode(TEXT).ids)
    rows = aclnn.embedding(table, ids)
    assert rows.tobytes() == table[ids].tobytes()
    print(f"{TEXT!r} in the {table.shape[0]} x {table.shape[1]} embedding table, equal to NumPy's look-up:")
    similarities = rows @ table.T / np.linalg.norm(table, axis=1)
    for token, similarity in zip(ids, similarities, strict=True):
        nearest = [tokenizer.decode([int(other)]) for other in np.argsort(-similarity)[1:4]]
        print(f"  {tokenizer.decode([int(token)])!r:<10}row {token:<7}nearest: {', '.join(map(repr, nearest))}")


def cast_all(weights: dict[str, NDArray[np.float32]], dtype: str) -> None:
    ours = theirs = error = energy = 0.0
    zeroed = 0
    for name, weight in weights.items():
        start = time.perf_counter()
        small = aclnn.cast(weight, dtype)
        middle = time.perf_counter()
        expected = weight.astype(REFERENCES[dtype])
        ours, theirs = ours + middle - start, theirs + time.perf_counter() - middle

        # ml_dtypes has no HiFloat8, so that result is an aclnn.Tensor.
        stored = small.raw() if isinstance(small, aclnn.Tensor) else small
        assert stored.tobytes() == expected.tobytes(), f"{name} differs in {dtype}"
        restored = np.asarray(aclnn.cast(small, "FLOAT"))
        assert restored.tobytes() == expected.astype(np.float32).tobytes(), f"{name} differs back from {dtype}"

        error += np.square(restored - weight).sum(dtype=np.float64)
        energy += np.square(weight).sum(dtype=np.float64)
        zeroed += np.count_nonzero(weight) - np.count_nonzero(restored)
    print(f"  {dtype:<14}{(error / energy) ** 0.5:>10.2%}{zeroed:>13,}{ours * 1e3:>10.0f}{theirs * 1e3:>14.0f}")


def main() -> None:
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    # The file also holds each layer's causal mask, which is not a weight.
    weights = {name: tensor for name, tensor in tensors.items() if not name.endswith(".attn.bias")}
    look_up(weights["transformer.wte.weight"])

    print(f"\n{sum(weight.size for weight in weights.values()):,} weights in {len(weights)} tensors:")
    print(f"  {'dtype':<14}{'RMS error':>10}{'became zero':>13}{'aclnn ms':>10}{'reference ms':>14}")
    with aclnn.soc("Ascend950PR"):  # the only chip with 8-bit floats
        for dtype in REFERENCES:
            cast_all(weights, dtype)
    print("Every cast, there and back, is bit-equal to ml_dtypes or en_dtypes.")


if __name__ == "__main__":
    main()
