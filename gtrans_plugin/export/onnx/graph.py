"""A short way to write an ONNX graph: `graph.Add(x, 1.0)` adds a node and gives its output's name."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from onnx import GraphProto, TensorProto, helper, numpy_helper

Value = str
FLOAT, INT, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
PAGE = 4096  # bytes; a constant in a file of its own starts at a multiple, so that it can be mapped


class Graph:
    """An operator's input is a value's name, or else a constant: a tensor, an array, a number or a list of them."""

    def __init__(self, outer: "Graph | None" = None, weights: BinaryIO | None = None) -> None:
        """With a file for its `weights`, the graph keeps only the small constants in itself."""
        self._outer = outer
        self._weights: BinaryIO | None = outer._weights if outer else weights
        self._numbers: count[int] = outer._numbers if outer else count()
        self._home: Graph | None = outer._home if outer else None  # of the large constants that two branches share
        self.iteration: Value = ""  # in a loop's body, its number
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._constants: dict[Any, TensorProto] = {}

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            names = [self._name(operator) for _ in range(outputs)]
            given = [one if isinstance(one, str) else self.constant(one) for one in inputs]
            self._nodes.append(helper.make_node(operator, given, names, names[0], **attributes))
            return names[0] if outputs == 1 else names

        return add

    def input(self, name: str, kind: int, shape: Sequence[int | str] | None = None, default: Any = None) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        if default is not None:
            self._constants[name] = numpy_helper.from_array(_as_array(default), name)
        return name

    def constant(self, value: Any) -> Value:
        """Equal ones are stored once, so a tied table is."""
        array = _as_array(value)
        key = (array.dtype.str, array.shape, hash(array.tobytes()))
        graph: Graph | None = self
        while graph is not None and key not in graph._constants:
            graph = graph._outer
        if graph is None:
            graph = self._home if self._home and array.nbytes >= PAGE else self
            graph._constants[key] = self._stored(array, self._name("constant"))
        return graph._constants[key].name

    def _stored(self, array: np.ndarray, name: str) -> TensorProto:
        if (file := self._weights) is None or array.nbytes < PAGE:
            return numpy_helper.from_array(array, name)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=kind, data_location=TensorProto.EXTERNAL)
        file.write(bytes(-file.tell() % PAGE))
        for key, value in {"location": Path(file.name).name, "offset": file.tell(), "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        file.write(np.ascontiguousarray(array).data)
        return tensor

    def loop(
        self,
        state: Mapping[str, Value],
        kinds: Mapping[str, int],
        body: Callable[["Graph", dict[str, Value]], tuple[Value, dict[str, Value]]],
        gathered: Sequence[str] = (),
    ) -> dict[str, Value]:
        """`body` gives whether to go on, and the next state. It runs at least once. `kinds` are those not of floats.

        What it gives under the `gathered` names is not read again, and comes back with a new first axis of the turns.
        """
        inner, names = Graph(self), [*state, *gathered]
        inner.iteration = inner.input(self._name("iteration"), INT, [])
        inner.input(self._name("condition"), BOOL, [])
        goes_on, after = body(inner, {name: inner.input(self._name(name), kinds.get(name, FLOAT)) for name in state})
        outputs: list[Any] = [(goes_on, BOOL, None)]
        outputs += [(after[name], kinds.get(name, FLOAT), None) for name in names]
        results = self.Loop("", True, *state.values(), body=inner.finish(outputs), outputs=len(names))
        return dict(zip(names, results, strict=True))

    def either(
        self, condition: Value, kinds: Sequence[int], *branches: Callable[["Graph"], Sequence[Value]]
    ) -> Sequence[Value]:
        """Gives the values, of those `kinds`, of the first branch if `condition` holds, and else of the second."""
        finished = {}
        for name, branch in zip(("then_branch", "else_branch"), branches, strict=True):
            inner = Graph(self)
            inner._home = self._home or self
            finished[name] = inner.finish([(*one, None) for one in zip(branch(inner), kinds, strict=True)])
        return list(self.If(condition, outputs=len(kinds), **finished))

    def named(self, value: Value, name: str) -> Value:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        return name

    def finish(self, outputs: Sequence[tuple[Value, int, Sequence[int | str] | None]]) -> GraphProto:
        described = [helper.make_tensor_value_info(*output) for output in outputs]
        return helper.make_graph(
            self._nodes, self._name("graph"), self._inputs, described, list(self._constants.values())
        )

    def _name(self, hint: str) -> Value:
        return f"{hint}_{next(self._numbers)}"


def _as_array(value: Any) -> np.ndarray:
    array = value.detach().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array
