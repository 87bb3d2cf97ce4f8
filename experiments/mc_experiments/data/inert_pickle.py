"""Reading CIFAR's pickles without calling anything that they name, not even NumPy."""

import pickle
from typing import IO, Any

import numpy as np


class _Recorded:
    """Stands in for a NumPy array or dtype, and keeps what it was to be built from."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def as_bytes(self) -> np.ndarray:
        if hasattr(self, "state"):
            _, shape, dtype, fortran, content = self.state
            order = "F" if fortran else "C"
        else:  # protocol 5
            content, dtype, shape, order = self.arguments[:4]
        if _plain(dtype.arguments[0]) != "u1":
            raise pickle.UnpicklingError("its arrays do not hold bytes.")
        return np.frombuffer(content, np.uint8).reshape(shape, order="F" if order == "F" else "C")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return _Recorded
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"its pickle asks to run {module}.{name}, which is refused.")


def load_dictionary(file: IO[bytes]) -> dict[str, Any]:
    content = _Unpickler(file, encoding="bytes").load()
    return {_plain(key): _plain(value) for key, value in content.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, _Recorded):
        return value.as_bytes()
    return value.decode() if isinstance(value, bytes) else value
