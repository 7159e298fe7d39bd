"""Response distributions: all that Python needs to know of each. Their likelihoods are in the Rust core.

This module imports no numerical library, so the command line can list the families in its help.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from reweigh.errors import require_choice

if TYPE_CHECKING:
    from reweigh.model.families.base import Family

# Each is a module here, which names its class as FAMILY.
FAMILIES = ("binomial", "poisson", "negative_binomial", "gaussian")


def family_named(name: str, link: str | None) -> "Family":
    """The family with this link, or with its usual one."""
    require_choice("family", name, FAMILIES)
    family: type[Family] = import_module(f"{__name__}.{name}").FAMILY
    if link is not None:
        require_choice(f"For the {name} family, link", link, family.links)
    return family(link or family.links[0])
