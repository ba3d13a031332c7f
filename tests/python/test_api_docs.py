import re

import pytest
from support import REPOSITORY

import fastsparse

REFERENCE = (REPOSITORY / "docs/api.md").read_text(encoding="utf-8")


def test_every_public_name_is_documented():
    classes = [fastsparse.SparseTensor, fastsparse.SparseStorage]
    methods = [name for cls in classes for name in vars(cls) if not name.startswith("_")]
    documented = set(re.findall(r"[`.](\w+)[`(]", REFERENCE))
    assert {*fastsparse.__all__, *methods} - documented == set()


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL), ids=len)
def test_examples_run(code):
    exec(code, {"__name__": "example"})
