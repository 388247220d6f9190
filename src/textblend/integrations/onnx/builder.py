"""Writing an ONNX graph as arithmetic on its values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64

Operand = Any  # a Value, an array, a number or a list of them; None leaves an input out

_END = 2**31 - 1


@dataclass
class Graph:
    names: Iterator[int] = field(default_factory=count)
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    inputs: list[ValueInfoProto] = field(default_factory=list)

    def input(self, name: str, kind: int, shape: Sequence[str | int]) -> "Value":
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def new_name(self) -> str:
        return f"v{next(self.names)}"

    def value(self, operand: Operand) -> "Value":
        """A Python int becomes int64 and any float float32."""
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        elif not isinstance(operand, np.ndarray):
            array = array.astype(np.int64)
        self.constants.append(numpy_helper.from_array(array, self.new_name()))
        return Value(self, self.constants[-1].name)

    def apply(
        self, operator: str, *operands: Operand, n_outputs: int = 1, **attributes: Any
    ) -> list["Value"]:
        inputs = ["" if operand is None else self.value(operand).name for operand in operands]
        outputs = [self.new_name() for _ in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return [Value(self, name) for name in outputs]

    def finish(self, outputs: dict[str, "Value"], shape: Sequence[str | int]) -> GraphProto:
        """The outputs are float32, and all have this shape."""
        self.nodes += [helper.make_node("Identity", [v.name], [n]) for n, v in outputs.items()]
        infos = [helper.make_tensor_value_info(name, FLOAT, shape) for name in outputs]
        return helper.make_graph(self.nodes, "textblend", self.inputs, infos, self.constants)


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. ONNX converts nothing, so an operand must be of the same type."""

    graph: Graph
    name: str

    def op(self, operator: str, *others: Operand, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)[0]

    def __add__(self, other: Operand) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        """Integers are rounded towards zero."""
        return self.op("Div", other)

    def __mod__(self, other: int) -> "Value":
        """For integers from 0 up. Reduced builds of ONNX Runtime lack the operator Mod."""
        return self - self / other * other

    def __matmul__(self, other: Operand) -> "Value":
        return self.op("MatMul", other)

    def __lt__(self, other: Operand) -> "Value":
        return self.op("Less", other)

    def floats(self) -> "Value":
        return self.op("Cast", to=FLOAT)

    def integers(self) -> "Value":
        return self.op("Cast", to=INT64)

    def relu(self) -> "Value":
        return self.op("Relu")

    def rows_of(self, table: Operand) -> "Value":
        return self.graph.value(table).op("Gather", self)

    def picked(self, places: "Value", axis: int) -> "Value":
        """Each row's own `places` along the last axis, which is `axis`."""
        return self.op("GatherND", places.unsqueezed(-1), batch_dims=axis)

    def unsqueezed(self, axis: int) -> "Value":
        return self.op("Unsqueeze", [axis])

    def reshaped(self, *shape: int) -> "Value":
        """A 0 keeps the size that is there."""
        return self.op("Reshape", shape)

    def transposed(self, *order: int) -> "Value":
        return self.op("Transpose", perm=order)

    def sliced(self, axis: int, start: int, stop: int | None = None) -> "Value":
        """A `stop` of 0 is the end, as when a negative one is counted down to it."""
        return self.op("Slice", [start], [stop or _END], [axis])

    def padded(self, before: int, after: int, *, rank: int) -> "Value":
        """With zeros at the ends of the second axis."""
        rest = [0] * (rank - 2)
        return self.op("Pad", [0, before, *rest, 0, after, *rest])

    def size(self, axis: int) -> "Value":
        return self.op("Shape").op("Gather", axis)

    def sum(self, axis: int) -> "Value":
        return self.op("ReduceSum", [axis], keepdims=0)

    def max(self, axis: int) -> "Value":
        return self.op("ReduceMax", axes=[axis], keepdims=0)


def joined(values: Sequence[Value], axis: int) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


def total(values: Sequence[Value]) -> Value:
    return sum(values[1:], values[0])


def up_to(stop: Value) -> Value:
    return stop.graph.apply("Range", 0, stop, 1)[0]
