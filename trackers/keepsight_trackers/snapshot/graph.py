"""A track's objects as a JSON tree and back, with no code for any one tracker.

A *site* is a path from the track, such as `._target.row.filter`; a container's items share one. A *kind* says what a
value is, with an array's type and shape, or an object's class and attributes. A *layout* has the kinds at each site.
"""

import enum
import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Set
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from keepsight_trackers.algorithm import Algorithm
from keepsight_trackers.frame import Frame
from keepsight_trackers.snapshot.container import SnapshotError
from keepsight_trackers.stages import Row, Runner

Layout = Mapping[str, Set[str]]
Node = Any
"""A JSON value. One that is not a scalar is an object with a `type`."""

MAX_DEPTH = 32
_DTYPES = {np.dtype(code).name: np.dtype(code).newbyteorder("<") for code in "?bhiqBHIQefdFD"}
_NOT_STATE = (Algorithm, Runner, Row, Frame)


class Writer:
    """Turns one track into a tree. The bytes of its arrays collect in `arrays`, in the order of the tree."""

    def __init__(self, algorithm: Algorithm[Any]) -> None:
        self.arrays: list[memoryview] = []
        self.layout: dict[str, set[str]] = defaultdict(set)
        self._algorithm = algorithm
        self._numbers: dict[int, int] = {}
        self._alive: list[object] = []  # so that no id is used again

    def write(self, value: object, site: str = "") -> Node:
        """The node of a value. Raises `TypeError` for what a track must not hold."""
        if id(value) in self._numbers:
            return {"type": "same", "as": self._numbers[id(value)]}
        number = len(self._alive)
        mutable = not isinstance(value, None | int | float | str | tuple | enum.Enum | np.generic | Algorithm)
        if mutable:
            self._numbers[id(value)] = number
            self._alive.append(value)
        node = self._node(value, site)
        self.layout[site].add(_kind(node))
        return {**node, "id": number} if mutable else node

    def _node(self, value: object, site: str) -> Node:
        match value:
            case enum.Enum():
                return {"type": "enum", "class": _name(value, site), "name": value.name}
            case np.generic() | np.ndarray():
                return self._array(np.asarray(value), "array" if isinstance(value, np.ndarray) else "scalar")
            case None | int() | float() | str():
                return value
            case np.random.Generator():
                return {"type": "generator", "state": value.bit_generator.state}
            case Row():
                runner = self._algorithm.runner.family().index(value.runner)
                return {"type": "row", "runner": runner, "fields": self._fields(value.runner.read(value), site)}
            case Algorithm() if value is self._algorithm:
                return {"type": "algorithm"}
        return self._composite(value, site)

    def _composite(self, value: Any, site: str) -> Node:
        if type(value) in (list, tuple):
            return {"type": type(value).__name__, "items": [self.write(item, f"{site}[]") for item in value]}
        if type(value) is dict:
            items = [[self.write(key, f"{site}{{}}"), self.write(item, f"{site}[]")] for key, item in value.items()]
            return {"type": "dict", "items": items}
        name = _name(value, site)
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {"type": "object", "class": name, "fields": self._fields(fields, site)}

    def _fields(self, fields: Mapping[str, object], site: str) -> Node:
        return {name: self.write(field, f"{site}.{name}") for name, field in fields.items()}

    def _array(self, array: NDArray[Any], type_: str) -> Node:
        # The order of the axes in memory decides the order of sums, and so the last bits of a result.
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        flat = np.asarray(array.transpose(order), _DTYPES[array.dtype.name]).ravel()
        self.arrays.append(flat.view(np.uint8).data)
        return {"type": type_, "dtype": array.dtype.name, "shape": array.shape, "order": order}


class Reader:
    """Builds one track from a tree. It imports nothing, calls no constructor, and reads each byte of `arrays` once."""

    def __init__(self, algorithm: Algorithm[Any], layout: Layout, arrays: BinaryIO) -> None:
        self._algorithm, self._layout, self._arrays = algorithm, layout, arrays
        self._built: dict[int, object] = {}

    def read(self, node: Node, site: str = "", depth: int = 0) -> Any:
        """The value of a node. Raises `SnapshotError` where it departs from the layout."""
        if isinstance(node, dict) and node["type"] == "same":
            return self._built[node["as"]]
        if depth > MAX_DEPTH:
            raise SnapshotError(f"a snapshot's values can nest at most {MAX_DEPTH} deep")
        kind, kinds = _kind(node), self._layout.get(site, set())
        # Where a layout never saw a value it has no opinion, but a row's shapes are shared with other targets.
        if kind not in kinds and (kinds - {"none"} or kind.startswith("row")):
            expected = " or ".join(sorted(kinds)) or "nothing"
            raise SnapshotError(f"the snapshot does not fit its tracker: track{site} is {kind:.200}, not {expected}")
        if not isinstance(node, dict):
            return node
        return self._keep(node, self._value(node, site, depth + 1))

    def _value(self, node: Node, site: str, depth: int) -> object:
        match node["type"]:
            case "array":
                return self._array(node)
            case "scalar":
                return self._array(node).reshape(())[()]
            case "enum":
                return _class(node["class"]).__members__[node["name"]]
            case "generator":
                bits = np.random.PCG64(0)
                bits.state = node["state"]
                return np.random.Generator(bits)
            case "algorithm":
                return self._algorithm
            case "row":
                runner, fields = self._algorithm.runner.family()[node["runner"]], self._row_fields(node, site, depth)
                runner.write(row := runner.new_row(), fields)
                return row
        return self._composite(node, site, depth)

    def _composite(self, node: Node, site: str, depth: int) -> object:
        keys, items = f"{site}{{}}", f"{site}[]"
        match node["type"]:
            case "list":
                return [self.read(item, items, depth) for item in node["items"]]
            case "tuple":
                return tuple(self.read(item, items, depth) for item in node["items"])
            case "dict":
                return {self.read(key, keys, depth): self.read(item, items, depth) for key, item in node["items"]}
            case "object":
                return self._object(node, site, depth)
        raise SnapshotError(f"the snapshot holds an unknown type of value at track{site}")

    def _object(self, node: Node, site: str, depth: int) -> object:
        cls = _class(node["class"])
        if issubclass(cls, tuple):
            fields = self._fields(node, site, depth)
            return tuple.__new__(cls, [fields[name] for name in cls._fields])
        if any(callable(getattr(cls, name, None)) for name in node["fields"]):
            raise SnapshotError(f"the snapshot would hide a method of {cls.__name__}")
        made = self._keep(node, object.__new__(cls))  # kept first, since its parts may refer to it
        vars(made).update(self._fields(node, site, depth))
        return made

    def _fields(self, node: Node, site: str, depth: int) -> dict[str, Any]:
        return {name: self.read(field, f"{site}.{name:.100}", depth) for name, field in node["fields"].items()}

    def _row_fields(self, node: Node, site: str, depth: int) -> dict[str, NDArray[Any]]:
        if any(field["type"] != "array" for field in node["fields"].values()):
            raise SnapshotError(f"the snapshot does not fit its tracker: track{site} holds more than arrays")
        return self._fields(node, site, depth)

    def _array(self, node: Node) -> NDArray[Any]:
        dtype, shape, order = _DTYPES[node["dtype"]], np.broadcast_shapes(node["shape"]), node["order"]
        flat = np.frombuffer(self._arrays.read(math.prod(shape) * dtype.itemsize), dtype)
        return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order)).reshape(shape).copy("K")

    def _keep(self, node: Node, value: object) -> object:
        if "id" in node:
            self._built[node["id"]] = value
        return value


def _kind(node: Node) -> str:
    match node:
        case None:
            return "none"
        case str():
            return "text"
        case int() | float() | {"type": "scalar"}:
            return "number"
        case {"type": "array"}:
            return f"{node['dtype']}{list(node['shape'])}"
        case {"type": "row"}:
            return f"row {node['runner']}({', '.join(sorted(node['fields']))})"
        case {"type": "object" | "enum"}:
            return f"{node['class']}({', '.join(sorted(node.get('fields', ())))})"
    return str(node["type"])


def _name(value: object, site: str) -> str:
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    try:
        _class(name)
    except SnapshotError:
        raise TypeError(f"track{site} is a {name}, which a snapshot cannot hold") from None
    return name


def _class(name: str) -> Any:
    """One of the classes that a track is made of, from a module that is already loaded."""
    module, _, attribute = name.partition(":")
    if module == "keepsight.values" or module.startswith("keepsight_trackers."):
        cls = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
        if isinstance(cls, type) and cls.__module__ == module and not issubclass(cls, _NOT_STATE):
            return cls
    raise SnapshotError(f"the snapshot names {name!r:.200}, which is no part of a track")
