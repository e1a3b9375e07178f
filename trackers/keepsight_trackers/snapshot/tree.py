"""A track's objects as a JSON tree and back, with no code for any one tracker."""

import enum
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from keepsight_trackers.algorithm import Algorithm
from keepsight_trackers.frame import Frame
from keepsight_trackers.snapshot.container import SnapshotError
from keepsight_trackers.stages import Row, Runner

Node = Any
"""A JSON value. One that is not a scalar is an object with a `type`."""

_DTYPE_NAMES = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]
_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in _DTYPE_NAMES}
_NOT_STATE = (Algorithm, Runner, Row, Frame)


class Writer:
    """Turns one track into a tree. The bytes of its arrays collect in `arrays`, in the order of the tree."""

    def __init__(self, algorithm: Algorithm[Any]) -> None:
        self.arrays: list[memoryview] = []
        self._algorithm = algorithm
        self._written: dict[int, tuple[int, object]] = {}  # holds each value, so that its id is not used again

    def write(self, value: object, path: str = "track") -> Node:
        """The node of a value. Raises `TypeError`, with the path, for what a track must not hold."""
        if isinstance(value, None | int | float | complex | str | tuple | enum.Enum | np.generic | Algorithm):
            return self._node(value, path)
        if id(value) in self._written:
            return {"type": "same", "as": self._written[id(value)][0]}
        self._written[id(value)] = (number := len(self._written)), value
        return {**self._node(value, path), "id": number}

    def _node(self, value: Any, path: str) -> Node:
        match value:
            case enum.Enum():
                return {"type": "enum", "class": _name(value, path), "name": value.name}
            case np.generic() | np.ndarray():
                return self._array(np.asarray(value), "array" if isinstance(value, np.ndarray) else "scalar")
            case None | int() | float() | str():
                return value
            case complex():
                return {"type": "complex", "real": value.real, "imag": value.imag}
            case np.random.Generator():
                return {"type": "generator", "state": value.bit_generator.state}
            case Row():
                runner = self._algorithm.runner.family().index(value.runner)
                return {"type": "row", "runner": runner, "fields": self._fields(value.runner.read(value), path)}
            case Algorithm() if value is self._algorithm:
                return {"type": "algorithm"}
            case _ if type(value) in (list, tuple, dict):
                items = value.items() if isinstance(value, dict) else value
                return {"type": type(value).__name__, "items": [self.write(item, f"{path}[]") for item in items]}
        name = _name(value, path)
        fields = value._asdict() if isinstance(value, tuple) else vars(value)  # type: ignore[attr-defined]
        return {"type": "object", "class": name, "fields": self._fields(fields, path)}

    def _fields(self, fields: Mapping[str, object], path: str) -> Node:
        return {name: self.write(field, f"{path}.{name}") for name, field in fields.items()}

    def _array(self, array: NDArray[Any], type_: str) -> Node:
        # The order of the axes in memory decides the order of sums, and so the last bits of a result.
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        flat = np.asarray(array.transpose(order), _DTYPES[array.dtype.name]).ravel()
        self.arrays.append(flat.view(np.uint8).data)
        return {"type": type_, "dtype": array.dtype.name, "shape": array.shape, "order": order}


class Reader:
    """Builds one track from a tree. It imports nothing, calls no constructor, and reads each byte of `arrays` once."""

    def __init__(self, algorithm: Algorithm[Any], arrays: BinaryIO) -> None:
        self._algorithm, self._arrays = algorithm, arrays
        self._built: dict[int, object] = {}

    def read(self, node: Node) -> Any:
        """The value of a node."""
        return self._keep(node, self._value(node)) if isinstance(node, dict | list) else node

    def _value(self, node: Node) -> object:
        match node["type"]:
            case "same":
                return self._built[node["as"]]
            case "enum":
                return _class(node["class"]).__members__[node["name"]]
            case "array" | "scalar":
                return self._array(node) if node["type"] == "array" else self._array(node)[()]
            case "complex":
                return complex(node["real"], node["imag"])
            case "generator":
                bits = np.random.PCG64(0)
                bits.state = node["state"]
                return np.random.Generator(bits)
            case "row":
                runner = self._algorithm.runner.family()[node["runner"]]
                runner.write(row := runner.new_row(), self._fields(node))
                return row
            case "algorithm":
                return self._algorithm
            case "object":
                return self._object(node)
        return {"list": list, "tuple": tuple, "dict": dict}[node["type"]](map(self.read, node["items"]))

    def _object(self, node: Node) -> object:
        cls = _class(node["class"])
        if issubclass(cls, tuple):
            fields = self._fields(node)
            return tuple.__new__(cls, [fields[name] for name in cls._fields])
        made = self._keep(node, object.__new__(cls))  # kept first, since its parts may refer to it
        vars(made).update(self._fields(node))
        return made

    def _fields(self, node: Node) -> dict[str, Any]:
        return {name: self.read(field) for name, field in node["fields"].items()}

    def _array(self, node: Node) -> NDArray[Any]:
        dtype, shape, order = _DTYPES[node["dtype"]], np.broadcast_shapes(node["shape"]), node["order"]
        flat = np.frombuffer(self._arrays.read(math.prod(shape) * dtype.itemsize), dtype)
        return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order)).reshape(shape).copy("K")

    def _keep(self, node: Node, value: object) -> object:
        if "id" in node:
            self._built[node["id"]] = value
        return value


def parts(node: Node) -> Iterator[tuple[str, set[str]]]:
    """Each object in a tree with its attributes' names, and each row with its fields' names, types and shapes."""
    match node:
        case {"type": "row"}:
            fields = node["fields"].items()
            yield f"row {node['runner']}", {f"{name} {f['dtype']} {f['type']}{list(f['shape'])}" for name, f in fields}
        case {"type": "object"}:
            yield node["class"], set(node["fields"])
            for field in node["fields"].values():
                yield from parts(field)
        case {"items": items}:
            for item in items:
                yield from parts(item)


def _name(value: object, path: str) -> str:
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    try:
        _class(name)
    except SnapshotError:
        raise TypeError(f"{path} is a {name}, which a snapshot cannot hold") from None
    return name


def _class(name: str) -> Any:
    """One of the classes that a track is made of, from a module that is already loaded."""
    module, _, attribute = name.partition(":")
    if module == "keepsight.values" or module.startswith("keepsight_trackers."):
        cls = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
        if isinstance(cls, type) and cls.__module__ == module and not issubclass(cls, _NOT_STATE):
            return cls
    raise SnapshotError(f"the snapshot names {name!r:.200}, which is no part of a track")
