"""What an editor shows: types and docstrings."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import boxwright as bw

PACKAGE = Path(bw.__file__).parent


def public(names):
    return {name for name in names if not name.startswith("_")}


def declared(body):
    nodes = [node.target if isinstance(node, ast.AnnAssign) else node for node in body]
    nodes = [node.targets[0] if isinstance(node, ast.Assign) else node for node in nodes]
    names = {getattr(node, "name", getattr(node, "id", "_")): node for node in nodes}
    return {name: node for name, node in names.items() if name[0] != "_" or name == "__init__"}


def assert_same_parameters(stub, native):
    """nanobind calls a parameter that has no name arg, arg0, arg1 and so on."""
    ((signature, *_),) = native.__nb_signature__
    text = signature[signature.index("(") : signature.rindex(")") + 1]
    while "[" in text:  # The options of an array's type are no Python, nor is a default's number.
        text = re.sub(r"\[[^][]*\]", "", text)
    real = ast.parse(re.sub(r"\\=?", "", f"def f{text}: ...")).body[0].args
    if stub.args.vararg is None:
        assert [x.arg for x in stub.args.args if x.arg != "self"] == [
            x.arg for x in real.args if x.arg != "self"
        ], signature
        assert len(stub.args.posonlyargs + stub.args.args) == len(real.posonlyargs + real.args)
        assert len(stub.args.defaults) == len(real.defaults), signature


def assert_declares(body, native):
    stubs = declared(body)
    assert public(stubs) == public(vars(native))
    for name, stub in stubs.items():
        if isinstance(stub, ast.ClassDef):
            assert_declares(stub.body, getattr(native, name))
        elif isinstance(stub, ast.FunctionDef) and not isinstance(vars(native)[name], property):
            assert_same_parameters(stub, getattr(native, name))


def test_the_stub_matches_the_native_module():
    assert_declares(ast.parse((PACKAGE / "_native.pyi").read_text()).body, bw._native)


def public_things(module):
    for name in module.__all__:
        thing = getattr(module, name)
        yield thing
        if inspect.ismodule(thing):
            yield from public_things(thing)
        elif inspect.isclass(thing):
            for member in sorted(public(vars(thing)) | {"__call__"} & vars(thing).keys()):
                value = getattr(thing, member)
                if isinstance(value, property) or inspect.isroutine(value):
                    yield getattr(value, "fget", value)


@pytest.mark.parametrize("thing", list(public_things(bw)), ids=lambda x: x.__name__)
def test_everything_public_has_a_docstring_and_types(thing):
    assert thing.__doc__
    if inspect.isroutine(thing):
        signature = inspect.signature(thing)
        assert signature.return_annotation is not signature.empty
        assert {x.name for x in signature.parameters.values() if x.annotation is x.empty} <= {
            "self"
        }


def test_the_package_is_marked_as_typed():
    assert (PACKAGE / "py.typed").exists()
