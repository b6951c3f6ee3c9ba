"""How functions are compiled. A `kernel` is called from Python; a `step` is called from kernels."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import xxhash
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from perceptide.settings import cache_root

type Array = NDArray[Any]
type Record = Any
"""One element of a structured array. It is a view: writing to a field writes to the array."""

signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Convert to int64. In Numba, `int` keeps a narrow one narrow and an unsigned one unsigned."""


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into the kernels that call it. It cannot allocate, so it counts no references."""
    return register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, keep the result on disk, and run it without the GIL."""
    return _compiled(function)


def bare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that, like a step, cannot allocate. That makes a call with dozens of arrays far cheaper."""
    return _compiled(function, _nrt=False)


def brief_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A bare kernel for one event. It keeps the GIL, which would take longer to get back than it runs."""
    return _compiled(function, _nrt=False, nogil=False)


def _compiled[Function: Callable[..., Any]](
    function: Function, nogil: bool = True, **options: Any
) -> Function:
    # Numba reads the folder as it decorates. Other users of Numba in this process keep their own.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()  # type: ignore[attr-defined]
    try:
        return numba.njit(cache=True, nogil=nogil, error_model="numpy", **options)(function)  # type: ignore[return-value]
    finally:
        numba.config.CACHE_DIR = theirs  # type: ignore[attr-defined]


def specialised[Function: Callable[..., Any]](function: Function, arguments: tuple[Any, ...]) -> Function:
    """Compile a kernel for exactly these arguments' types, so that calls skip Numba's type dispatch."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    return function.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined]


@cache
def _cache_folder() -> str:
    """The kernels' cache. It is named by a hash of the source, as Numba misses changes to other files."""
    package = Path(__file__).parent
    modules = map(Path.read_bytes, sorted(package.rglob("*.py")))
    sources = [source for source in modules if b"from perceptide.compiled import" in source]
    # Kernels also take constants from these, which must be cheap to import and so do without this module.
    sources += [
        (package / name).read_bytes() for name in ("settings.py", "text/content.py", "events/batch.py")
    ]
    folder = cache_root() / "kernels" / xxhash.xxh3_64_hexdigest(b"".join(sources))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        # Numba ignores a folder that it cannot write to, so a read-only image works from a copy.
        writable = tempfile.mkdtemp(prefix="perceptide-kernels-")
        atexit.register(shutil.rmtree, writable, ignore_errors=True)
        if os.path.isdir(folder):
            shutil.copytree(folder, writable, copy_function=shutil.copyfile, dirs_exist_ok=True)
            for copied in (Path(writable), *Path(writable).glob("*/")):
                copied.chmod(0o700)
        return writable
    return str(folder)


@step
def copy(source: Array, target: Array, at: int) -> int:
    """Copy `source` to `target[at:]`, and return where it ends. A slice assignment might allocate."""
    for index in range(len(source)):
        target[np.uint64(at + index)] = source[np.uint64(index)]
    return at + len(source)


def prefetch(array: Array, index: Any) -> None:
    """Start to bring `array[index]` into the processor's cache. An index out of range is harmless."""


@overload(prefetch, jit_options={"_nrt": False, "forceinline": True})  # type: ignore[typeddict-unknown-key]
def _compiled_prefetch(array: Any, index: Any) -> Any:
    def implementation(array: Any, index: Any) -> None:
        _prefetch_element(array, np.int64(index))  # type: ignore[call-arg]

    return implementation


@intrinsic
def _prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        for_reading, keep_close, is_data = flag(0), flag(3), flag(1)
        builder.call(function, [address, for_reading, keep_close, is_data])

    return numba.void(array, index), generate
