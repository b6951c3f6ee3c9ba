"""A frozen pretrained encoder, on ONNX Runtime: from a text to a vector of 8-bit integers.

An 8-bit model's output depends on the rest of its batch, so each text is encoded alone, with a thread for
each core. It also depends on the processor, so workers share the vectors that they learn from.
"""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from perceptide.errors import PerceptideError
from perceptide.settings import MAX_DIMENSIONS
from perceptide.text.encoder_files import EXAMPLE, EncoderFiles, versions_of

MOST_TOKENS = 256
"""Only the beginning of a longer text is encoded."""
_MOST_CHARACTERS = 16 * MOST_TOKENS
_TEXTS_CACHED = 4096
_EXTRA = "onnxruntime", "tokenizers", "huggingface_hub"

_loaded: dict[str, Encoder] = {}
"""This process's encoders, by checksum."""
_loading = threading.Lock()


class Encoder:
    """Any thread may use it. Get one from `load_encoder` or `encoder_with`."""

    def __init__(self, name: str, files: EncoderFiles) -> None:
        import onnxruntime
        import tokenizers

        self.checksum = files.checksum()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Errors are raised, and need not be printed too.
        try:
            tokenizer = tokenizers.Tokenizer.from_str(files.tokenizer.decode())
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MOST_TOKENS)
            self.tokenizer = tokenizer.compile()
            self.session = onnxruntime.InferenceSession(files.model, options, ["CPUExecutionProvider"])
            self._inputs = [one.name for one in self.session.get_inputs()]
            outputs = [one.name for one in self.session.get_outputs()]
            self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
            # The longest input is tried now, so that a model which cannot take it does not fail mid-stream.
            self.dimensions = len(self._encode_one("a " * MOST_TOKENS))
        except Exception as error:  # ONNX Runtime's errors have no closer base class.
            raise PerceptideError(
                f"The encoder {name} cannot be run: {error!s:.300}. Download its files again, or choose "
                f"a text encoder in one ONNX file, such as {EXAMPLE}."
            ) from error
        if not 0 < self.dimensions <= MAX_DIMENSIONS:
            raise PerceptideError(
                f"The encoder {name} gives vectors of {self.dimensions:,} numbers, and the limit is "
                f"{MAX_DIMENSIONS:,}. Choose a smaller one, such as {EXAMPLE}."
            )
        self._encode_cached = lru_cache(_TEXTS_CACHED)(self._encode_one)

    def encode(self, texts: Sequence[str]) -> NDArray[np.int8]:
        """A row for each text, which does not depend on the others. A blank text gets zeros."""
        beginnings = [text.strip()[:_MOST_CHARACTERS] for text in texts]
        distinct = list(filter(None, dict.fromkeys(beginnings)))
        encoded = (_threads(os.getpid()).map if len(distinct) > 1 else map)(self._encode_cached, distinct)
        vectors = dict(zip(distinct, encoded, strict=True)) | {"": np.zeros(self.dimensions, np.int8)}
        return np.array([vectors[text] for text in beginnings], np.int8).reshape(len(texts), self.dimensions)

    def _encode_one(self, text: str) -> NDArray[np.int8]:
        ids = np.array([self.tokenizer.encode(text).ids or [0]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        (output,) = self.session.run([self._output], {name: inputs[name] for name in self._inputs})
        # The mean over the tokens, unless the model gives one vector for the whole text.
        return quantised(output.reshape(-1, output.shape[-1]).mean(axis=0, dtype=np.float32))


def quantised(vector: NDArray[np.floating]) -> NDArray[np.int8]:
    """A vector's direction in 8-bit integers, or zeros if it has none."""
    largest = np.abs(vector).max()
    if not 0 < largest < np.inf:
        return np.zeros(len(vector), np.int8)
    return np.rint(vector * (127 / largest)).astype(np.int8)


def load_encoder(name: str) -> Encoder:
    """The encoder in a folder, or with a Hugging Face name. Raises PerceptideError, with the remedy."""
    with _loading:
        _check_extra()
        files = next(versions_of(name))
        return _loaded.get(files.checksum()) or _remembered(Encoder(name, files))


def encoder_with(checksum: str, name: str) -> Encoder:
    """The encoder with this checksum. Unless it is loaded already, under any name, it is sought at `name`."""
    with _loading:
        if checksum in _loaded:
            return _loaded[checksum]
        _check_extra()
        found = ""
        for files in versions_of(name):
            if (found := files.checksum()) == checksum:
                return _remembered(Encoder(name, files))
    raise PerceptideError(
        f"The files of the encoder {name} have the checksum {found:.12}, and the model learned with files "
        f"that had {checksum:.12}. Put those in a folder and name it with --encoder, or move to the new "
        "ones: with `perceptide publish --encoder` for a group, and else by training a new model."
    )


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(cores(), "encoder")


def _remembered(encoder: Encoder) -> Encoder:
    return _loaded.setdefault(encoder.checksum, encoder)


def _check_extra() -> None:
    if missing := [module for module in _EXTRA if not find_spec(module)]:
        raise PerceptideError(
            f"An encoder needs {' and '.join(missing)}. Install the extra: pip install 'perceptide[encoder]'"
        )
