import doctest
import inspect
import re

import pytest
import torch
from support import REPOSITORY

import fastsparse
from fastsparse import distributed

REFERENCE = (REPOSITORY / "docs/api.md").read_text(encoding="utf-8")


def test_every_public_name_is_documented():
    classes = [fastsparse.SparseTensor, fastsparse.SparseStorage]
    methods = [name for cls in classes for name in vars(cls) if not name.startswith("_")]
    documented = set(re.findall(r"[`.](\w+)[`(]", REFERENCE))
    assert {*fastsparse.__all__, *methods} - documented == set()


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL), ids=len)
def test_examples_run(code):
    exec(code, {"__name__": "example"})


def public_objects():
    for package in fastsparse, distributed:
        for name in package.__all__:
            if callable(each := getattr(package, name)):
                yield name, each
            if inspect.isclass(each):
                names = [n for n in vars(each) if not n.startswith("_") or n == "__getitem__"]
                members = {f"{name}.{n}": getattr(each, n) for n in names}
                yield from ((n, m) for n, m in members.items() if inspect.isroutine(m))


PUBLIC = dict(public_objects())


def test_everything_public_has_a_docstring():
    assert [name for name, each in PUBLIC.items() if not each.__doc__] == []


@pytest.mark.parametrize("name", [n for n, each in PUBLIC.items() if ">>>" in (each.__doc__ or "")])
def test_docstring_examples(name):
    names = {"torch": torch} | {each: getattr(fastsparse, each) for each in fastsparse.__all__}
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), names, name, None, 0
    )
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
