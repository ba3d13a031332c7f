"""An argument of the wrong type is refused by name, whichever function it is given to."""

import inspect

import pytest
import torch

import fastsparse
from fastsparse import SparseStorage, SparseTensor

T = torch.tensor
EDGES, DENSE = T([[0, 1], [1, 0]]), torch.ones(2, 2)
# A valid argument for each name that has no default, or whose default would hide it.
VALID = {
    **dict.fromkeys(["row", "col", "idx", "perm", "subset", "node_idx"], T([0, 1])),
    **dict.fromkeys(["value", "valueA", "valueB", "score_row", "score_col"], T([1.0, 2.0])),
    **dict.fromkeys(["edge_index", "indexA", "indexB"], EDGES),
    **dict.fromkeys(["matrix", "mat", "a", "b", "q", "v", "tensor"], DENSE),
    **dict.fromkeys(["x", "y", "pos", "cell", "pseudo", "basis", "x_row", "x_col"], DENSE),
    "edge_attr": DENSE,
    **dict.fromkeys(["att", "size", "kernel_size", "is_open_spline"], T([2, 2])),
    **dict.fromkeys(["m", "n", "M", "num_rows", "num_cols", "num_neighbors", "walk_length"], 2),
    "indptr": T([0, 1, 2]),
    "mask": T([True, False]),
    "weight_index": EDGES,
    "dim": 0,
    "r": 1.0,
    "num_parts": 1,
    "fill_value": 1.0,
    "layout": "coo",
    "sparse_sizes": (2, 2),
}
TENSORS_AND_MATRICES = (
    "Tensor",
    "Tensor | None",
    "SparseTensor",
    "Tensor | SparseTensor",
    "Tensor | SortedIndex",
    "SparseStorage",
)


def matrix():
    return SparseTensor.from_edge_index(EDGES, T([1.0, 2.0]))


def annotation_of(parameter):
    text = (
        parameter.annotation
        if isinstance(parameter.annotation, str)
        else inspect.formatannotation(parameter.annotation)
    )
    return text.replace("torch.", "").replace("fastsparse.tensor.", "")


def valid_argument(function, parameter):
    name, kind = parameter.name, annotation_of(parameter)
    is_grouped = function.__name__.startswith(("scatter", "segment", "gather", "Sorted"))
    special = {
        "SparseTensor": matrix(),
        "SparseTensor | SortedEdges": matrix(),
        "SparseStorage": matrix().storage,
        "list[SparseTensor]": [matrix()],
        "tuple[int, int]": (0, 0) if name == "start" else (2, 2),
    }
    if kind in special:
        return special[kind]
    if kind == "int" and name not in VALID and parameter.default is parameter.empty:
        return 2 if name == "k" else 1
    by_name = {
        "index": T([0, 1]) if is_grouped else EDGES,
        "src": T([1.0, 2.0]),
        "other": T([1.0, 2.0]) if "nnz" in function.__name__ else torch.ones(2, 1),
        "start": T([0, 0]) if function is fastsparse.grid_cluster else T([0]),
        "weight": torch.ones(4, 2, 2) if "spline" in function.__name__ else None,
        "rowptr": T([0, 1, 2]) if function is fastsparse.neighbor_sampler else None,
        "k": DENSE if kind == "Tensor" else 0,
    }
    return by_name.get(
        name, VALID.get(name, None if parameter.default is parameter.empty else parameter.default)
    )


def cases():
    functions = {name: getattr(fastsparse, name) for name in fastsparse.__all__}
    for owner in matrix(), matrix().storage:
        names = [name for name in vars(type(owner)) if not name.startswith("_")]
        functions |= {f"{type(owner).__name__}.{name}": getattr(owner, name) for name in names}
    for label, function in functions.items():
        if inspect.isroutine(function) or function in (
            SparseTensor,
            SparseStorage,
            fastsparse.SortedIndex,
        ):
            for name, parameter in inspect.signature(function).parameters.items():
                if annotation_of(parameter) in TENSORS_AND_MATRICES:
                    yield pytest.param(function, name, id=f"{label}-{name}")


@pytest.mark.parametrize(("function", "name"), list(cases()))
def test_a_tensor_or_matrix_is_asked_for_by_name(function, name):
    parameters = inspect.signature(function).parameters.values()
    arguments = {each.name: valid_argument(function, each) for each in parameters}
    for wrong in 2, [0, 1], DENSE.numpy():
        with pytest.raises(TypeError, match=rf"\b{name}\b"):
            function(**arguments | {name: wrong})


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: fastsparse.gcn_norm(EDGES), "adj"),
        (lambda: fastsparse.matmul(EDGES, DENSE), "src"),
        (lambda: fastsparse.cat(matrix(), 0), "tensors"),
        (lambda: fastsparse.cat([matrix(), DENSE], 0), "tensors"),
        (lambda: fastsparse.from_scipy(DENSE), "A"),
        (lambda: SparseTensor.from_scipy(DENSE), "mat"),
        (lambda: SparseTensor.from_torch_sparse_csr_tensor(DENSE), "mat"),
        (lambda: SparseTensor.from_edge_index(EDGES, sparse_sizes=2), "sparse_sizes"),
        (lambda: SparseTensor.from_edge_index(EDGES, sparse_sizes=(2.0, 2)), "sparse_sizes"),
        (lambda: fastsparse.scatter(DENSE, EDGES[0], 0, dim_size="2"), "dim_size"),
        (lambda: fastsparse.scatter(DENSE, EDGES[0], None), "dim"),
        (lambda: matrix().sum("rows"), "dim"),
        (lambda: matrix().narrow(0, 0.5, 1), "start"),
        (lambda: matrix().set_diag(k=None), "k"),
        (lambda: matrix().type("float"), "dtype"),
        (lambda: matrix().sample_adj(T([0]), [1, 1]), "num_neighbors"),
        (lambda: fastsparse.dot_attention(matrix(), DENSE, DENSE, DENSE, "1"), "scale"),
    ],
)
def test_other_types(call, name):
    with pytest.raises(TypeError, match=rf"\b{name}\b"):
        call()
