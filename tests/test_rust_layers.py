"""The Rust folders import one way, as import-linter makes the Python packages do."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
# Each folder may use itself and those before it.
FOLDERS = ["numeric", "draws", "family", "model", "quadrature", "laplace", "nuts", "bindings"]


def names_from_the_root(code, depth):
    """What follows each path to the crate's root, in a module that lies `depth` modules below it."""
    code = re.sub(r"//.*", "", code)
    return set(re.findall(rf"\b(?:crate::|(?:super::){{{depth},}})(\w+|[{{*])", code))


def test_the_order_is_that_of_lib_rs():
    assert re.findall(r"^(?:pub )?mod (\w+);", (SOURCE / "lib.rs").read_text(), re.MULTILINE) == FOLDERS


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_uses_only_earlier_ones(folder):
    # A group or a glob straight from the root could hide a later folder, so those are refused too.
    refused = {*FOLDERS[FOLDERS.index(folder) + 1 :], "{", "*"}
    files = sorted((SOURCE / folder).rglob("*.rs"))
    assert files
    for file in files:
        path = file.relative_to(SOURCE)
        depth = len(path.parts) - 1 if file.name == "mod.rs" else len(path.parts)
        # An inline module, such as a file's tests, comes last and lies one module deeper.
        code, *inline = re.split(r"\nmod \w+ {", file.read_text())
        used = names_from_the_root(code, depth) | names_from_the_root("".join(inline), depth + 1)
        assert not used & refused, f"{path} uses {sorted(used & refused)} from the crate's root"
