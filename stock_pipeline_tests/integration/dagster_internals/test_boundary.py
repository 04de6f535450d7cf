"""Only `dagster_internals` may use the parts of Dagster that are not public."""

import ast
import inspect
import re

import dagster as dg
import pytest
from dagster._annotations import is_public

from stock_pipeline_tests.support.harness import CHECKOUT

PRIVATE_MODULE = re.compile(r"dagster\w*(\.\w+)*\._")
PUBLIC_INSTANCE_MEMBERS = {
    name for name, member in inspect.getmembers_static(dg.DagsterInstance) if is_public(member)
}


def is_instance_expression(node):
    """Return whether `node` names a DagsterInstance, which is by convention `instance`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.lower().endswith("instance")
    return False


def find_violations(source):
    """Return the private imports and the non-public uses of a DagsterInstance in `source`."""
    violations = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                violations += filter(PRIVATE_MODULE.match, (alias.name for alias in aliases))
            case ast.ImportFrom(module=module, names=aliases):
                names = (f"{module}.{alias.name}" for alias in aliases)
                violations += filter(PRIVATE_MODULE.match, names)
            case ast.Attribute(value=ast.Name(id="dg" | "dagster"), attr=name):
                violations += [name] if name.startswith("_") else []
            case ast.Attribute(value=receiver, attr=name) if is_instance_expression(receiver):
                violations += [] if name in PUBLIC_INSTANCE_MEMBERS else [name]
            # A parameter with another name would hide its uses from the previous case.
            case ast.arg(arg=name, annotation=ast.Attribute(attr="DagsterInstance")):
                violations += [] if name.endswith("instance") else [name]
    return violations


def test_modules_outside_dagster_internals_use_only_public_api():
    violations_by_path = {
        path.relative_to(CHECKOUT): violations
        for path in (CHECKOUT / "stock_pipeline").rglob("*.py")
        if (violations := find_violations(path.read_text()))
    }
    directories = {str(path.parent) for path in violations_by_path}
    assert directories == {"stock_pipeline/dagster_internals"}, violations_by_path


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import dagster._core.events", ["dagster._core.events"]),
        ("from dagster import _check", ["dagster._check"]),
        ("from dagster._core import events", ["dagster._core.events"]),
        ("dg._core.events", ["_core"]),
        ("context.instance.all_logs(run_id)", ["all_logs"]),
        ("dg.DagsterInstance.from_config(path)", ["from_config"]),
        ("def read(storage: dg.DagsterInstance): ...", ["storage"]),
        ("from dagster import asset; instance.get_run_by_id(run_id)", []),
    ],
)
def test_find_violations_detects_each_kind_of_private_use(source, expected):
    assert find_violations(source) == expected
