"""`python -m benchmarks tables` writes what was measured, and only that."""

import dataclasses
import importlib
import json
import sys

import pytest
from support import REPOSITORY

pytestmark = pytest.mark.skipif(
    not (REPOSITORY / "benchmarks").exists(), reason="needs the checkout's benchmarks folder"
)

PAGE = """\
Before.
<!-- table: products -->

| Operation | Speed-up | Cases lost | Worst |
|---|---|---|---|
| `A @ x` | 9.0x MKL | none |  |
| Maximum | 7.0x MKL | none |  |

*An old machine.*

<!-- end -->
<!-- table: points -->
As it was.
<!-- end -->
<!-- table: gpu-models -->
<!-- end -->
"""


class Checkout:
    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch, self.clock = root, monkeypatch, 0
        self.page, self.readme = root / "docs/performance.md", root / "README.md"
        self.page.parent.mkdir()
        self.page.write_text(PAGE)
        self.readme.write_text("<!-- table: headline -->\n<!-- end -->\n")

    def add(self, study, name, subject, seconds, file="a", device="cpu", **fields):
        result = importlib.import_module("benchmarks.harness.results").Result
        setup = {"device": device, "machine": f"A {device}", "threads": 2, "scale": 1}
        setup |= {"torch": "2.99+cpu", "fastsparse": "9.9", "environment": {}}
        self.clock += 1
        fields |= {"study": study, "setup": setup, "finished": self.clock}
        with (self.root / f"{file}.jsonl").open("a") as lines:
            case = result(name, subject, 64, 100, seconds, **fields)
            print(json.dumps(dataclasses.asdict(case)), file=lines)

    def write_tables(self):
        arguments = ["benchmarks", "tables", str(self.root), "--repository", str(self.root)]
        self.monkeypatch.setattr(sys, "argv", arguments)
        importlib.import_module("benchmarks.__main__").main()
        return self.page.read_text()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    return Checkout(tmp_path, monkeypatch)


def test_later_results_count_and_other_rows_keep_their_machine(checkout):
    checkout.add("operators", "forward", "cora", {"fastsparse": 1, "MKL": 100}, file="z")
    checkout.add("operators", "forward", "cora", {"fastsparse": 1, "MKL": 0.999})
    checkout.add("operators", "forward", "github", {"fastsparse": 1, "MKL": 4})
    checkout.add("operators", "max", "cora", {"fastsparse": 1})  # it met no peer
    checkout.add("operators", "forward", "cora", {"fastsparse": 1, "MKL": 50}, device="cuda")
    page = checkout.write_tables()
    new, old = page.split("*A cpu, 2 threads, no huge pages, torch 2.99, fastsparse 9.9. ")
    assert "| `A @ x` | 2.0x MKL | 1 of 2 | 0.99x on cora |" in new
    assert old.startswith("Inputs: cora, github.*")
    assert "| Maximum | 7.0x MKL | none |  |\n\n*An old machine.*" in old
    assert "9.0x" not in page
    assert page.endswith(PAGE[PAGE.index("<!-- table: points") :])
    assert checkout.write_tables() == page
    assert not (checkout.root / "docs/headline.png").exists()


def test_the_headline_is_a_table_and_a_picture_of_the_cpu(checkout):
    pytest.importorskip("matplotlib")
    peaks = {"fastsparse": 2e6, "PyTorch": 3e9, "torch.compile": 4e8}
    for device, eager in ("cpu", 3), ("cuda", 5):
        seconds = {"fastsparse": 1, "PyTorch": eager, "torch.compile": 0.5}
        checkout.add("headline", "GCN", "10 nodes", seconds, device=device, peak_bytes=peaks)
    assert "| GCN, 64 features | 5.0x | 0.50x | 2 | 3,000 | 400 |" in checkout.write_tables()
    readme = checkout.readme.read_text()
    assert "| GCN, 64 features | 3.0x | 0.50x | 2 | 3,000 | 400 |" in readme
    assert "](docs/headline.png)" in readme
    assert (checkout.root / "docs/headline.png").read_bytes().startswith(b"\x89PNG")
    checkout.write_tables()
    assert checkout.readme.read_text() == readme


def test_a_group_of_layers_is_written_only_when_it_is_whole(checkout):
    pytest.importorskip("torch_geometric")
    first, *others = importlib.import_module("benchmarks.studies.pyg_layers.layers").HANDWRITTEN
    checkout.page.write_text("<!-- table: layers --><!-- end -->")
    checkout.add("pyg-layers", first, "cora", {"fastsparse": 2, "PyTorch": 1})
    assert "|" not in checkout.write_tables()
    for name in others:
        checkout.add("pyg-layers", name, "cora", {"fastsparse": 1, "PyTorch": 1})
    assert f"| Written by hand | 0.89x |  |  | {first} 0.50x |" in checkout.write_tables()


def test_nothing_is_written_from_bad_results(checkout):
    with pytest.raises(SystemExit, match="there are no results"):
        checkout.write_tables()
    checkout.add("operators", "forward", "github", {"fastsparse": 1, "MKL": 4})
    checkout.add("operators", "forward", "cora", {}, wrong=["fastsparse"])
    with pytest.raises(SystemExit, match="failed in forward on cora"):
        checkout.write_tables()
    (checkout.root / "b.jsonl").write_text('{"name": "cut sh')
    with pytest.raises(SystemExit, match=r"b\.jsonl:1 is not a result"):
        checkout.write_tables()
    assert checkout.page.read_text() == PAGE


def test_the_page_has_every_table_in_the_form_that_is_written(checkout):
    markdown = importlib.import_module("benchmarks.studies.tables.markdown")
    tables = importlib.import_module("benchmarks.studies.tables.contents").TABLES
    blocks = markdown.blocks((REPOSITORY / "docs/performance.md").read_text(encoding="utf-8"))
    assert blocks.keys() == tables.keys()
    for name, block in blocks.items():
        for row in markdown.parse(block):
            assert row.headings == (tables[name].heading, *tables[name].columns)
            assert "torch 2." in row.caption
