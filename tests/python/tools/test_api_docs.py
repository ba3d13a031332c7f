import doctest
import inspect
import re
import runpy

import pytest
import torch
from support import REPOSITORY

import fastsparse
from fastsparse import distributed

REFERENCE = (REPOSITORY / "docs/api.md").read_text(encoding="utf-8")


def test_the_reference_is_that_of_the_docstrings():
    page = runpy.run_path(str(REPOSITORY / "make/api_reference.py"))["page"]()
    assert page == REFERENCE, "run `make docs`"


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


def test_everything_public_is_in_the_reference():
    assert set(PUBLIC) - set(re.findall(r"^#+ `(.+)`$", REFERENCE, re.MULTILINE)) == set()


def test_everything_public_has_a_docstring():
    assert [name for name, each in PUBLIC.items() if not each.__doc__] == []


@pytest.mark.parametrize("name", [n for n, each in PUBLIC.items() if ">>>" in (each.__doc__ or "")])
def test_docstring_examples(name):
    names = {"torch": torch} | {each: getattr(fastsparse, each) for each in fastsparse.__all__}
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), names, name, None, 0
    )
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
