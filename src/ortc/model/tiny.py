"""Models of one node, for what the runtime does only by running one."""

from ..types import ElementType
from .proto import pb


def _model(node: pb.NodeProto) -> pb.ModelProto:
    opset = pb.OperatorSetIdProto(version=17)
    graph = pb.GraphProto(name=node.op_type, node=[node])
    return pb.ModelProto(ir_version=8, opset_import=[opset], graph=graph)


def relu() -> bytes:
    """From `x` to `y`, both float32 [1, 1, 2, 2]."""
    model = _model(pb.NodeProto(op_type="Relu", input=["x"], output=["y"]))
    for value in model.graph.input.add(name="x"), model.graph.output.add(name="y"):
        value.type.tensor_type.elem_type = ElementType.FLOAT32
        for size in 1, 1, 2, 2:
            value.type.tensor_type.shape.dim.add(dim_value=size)
    return model.SerializeToString()


def empty_sequence(element: ElementType) -> bytes:
    """From nothing to `y`."""
    dtype = pb.AttributeProto(name="dtype", type=pb.AttributeProto.INT, i=element)
    model = _model(pb.NodeProto(op_type="SequenceEmpty", output=["y"], attribute=[dtype]))
    model.graph.output.add(name="y").type.sequence_type.elem_type.tensor_type.elem_type = element
    return model.SerializeToString()
