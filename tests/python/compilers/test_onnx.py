"""Models exported by either exporter run in onnxruntime, at other sizes too."""

import re

import deployed
import pytest
import torch
from support import REPOSITORY, random_entries

import fastsparse

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ["x", "e", "edges", "ptr", "cloud", "cells"]
DYNAMIC_AXES = [[0], [0], [1], [0], [0, 2], [0, 2]]


@pytest.fixture(params=["dynamo", "torchscript"])
def export(request, tmp_path):
    """Exports a model, and returns a function that runs the file."""
    if request.param == "torchscript" and not hasattr(torch.jit, "trace"):
        pytest.skip("TorchScript was removed in torch 2.16")

    def export(model, example, axes):
        path, names = str(tmp_path / "model.onnx"), NAMES[: len(example)]
        if request.param == "dynamo":
            shapes = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes]
            options = {"dynamo": True, "dynamic_shapes": shapes, "verbose": False}
        else:
            options = {"dynamo": False, "dynamic_axes": dict(zip(names, axes, strict=True))}
        torch.onnx.export(
            model.eval(), example, path, input_names=names, opset_version=18, **options
        )
        session = onnxruntime.InferenceSession(path)

        def run(*args):
            given = dict(zip(names, args, strict=True))
            feed = {each.name: given[each.name].numpy() for each in session.get_inputs()}
            return tuple(map(torch.from_numpy, session.run(None, feed)))

        return run

    return export


@pytest.mark.parametrize("name", ["scatters", "inferred_sizes", "batches", "segments", "products"])
@pytest.mark.slow
def test_results_at_other_sizes(name, export):
    model = deployed.Model(getattr(deployed, name))
    run = export(model, deployed.inputs(5, 12), DYNAMIC_AXES)
    for sizes in [(3, 7, 4), (9, 30, 3)]:
        args = deployed.inputs(*sizes)
        torch.testing.assert_close(run(*args), model(*args))


@pytest.mark.slow
def test_a_bad_index_is_refused_by_the_runtime(export):
    model = deployed.Model(
        lambda x, e, edges, *_: fastsparse.scatter_sum(e, edges[0], 0, None, x.size(0))
    )
    args = deployed.inputs(5, 12)
    run = export(model, args, DYNAMIC_AXES)
    for bad in -1, 5:
        args[2][0, 3] = bad
        with pytest.raises(Exception, match="out of data bounds"):
            run(*args)


class Holder(torch.nn.Module):
    def __init__(self, adj):
        super().__init__()
        self.adj, self.held = adj, fastsparse.SparseModule(adj, trainable=True)

    def forward(self, x):
        return self.adj @ x + self.held() @ x


def test_a_matrix_that_the_model_holds(export):
    entries = random_entries()
    run = export(Holder(entries.sparse(dtype=torch.float32)), (torch.randn(5, 2),), [[1]])
    x = torch.randn(5, 4)
    torch.testing.assert_close(run(x)[0], 2 * entries.dense().float() @ x)


@pytest.mark.slow
def test_what_cannot_be_exported_is_named(export):
    model = deployed.Model(
        lambda x, e, edges, *_: deployed.matrix(x, e, edges).remove_diag().sum(1)
    )
    with pytest.raises(Exception, match=r"fastsparse(::|\.)remove_diag"):
        export(model, deployed.inputs(5, 12), DYNAMIC_AXES)


@pytest.mark.slow
def test_the_examples_of_the_manual(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/deployment.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    args, compiled = names["inputs"](50, 70), torch._inductor.aoti_load_package(names["package"])
    torch.testing.assert_close(compiled(*args), names["model"](*args))
