"""Folds constants: weights that the graph expands from float16 or int8 are stored expanded."""

from edged.optimize.graph import Graph


def fold_constants(graph: Graph) -> None:
    """Replaces each DEQUANTIZE of a constant with its result. The passes that read weights need this."""
    folded = [op for op in graph.ops if op.name == "DEQUANTIZE" and op.inputs[0].is_constant]
    for op in folded:
        op.output.data = op.inputs[0].real().astype(op.output.dtype)
    graph.set_ops([op for op in graph.ops if op not in folded])
