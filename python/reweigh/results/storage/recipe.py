"""What a recipe has learned, as a record, and back. The record holds no fitted row, and reading it needs none."""

from dataclasses import replace

import numpy as np

from reweigh.data.labels import Lookup
from reweigh.data.outline import Outline
from reweigh.formula.algebra import GroupTerm, Product
from reweigh.formula.design import Block, Design
from reweigh.formula.expression import Expression
from reweigh.formula.grouping import Grouping
from reweigh.formula.learned import Learned
from reweigh.formula.parsing import parse
from reweigh.formula.variables import MOST_COLUMNS, Booleans, Categories, Contrasts, Numbers, Variable
from reweigh.model.families import family_named
from reweigh.model.recipe import FactorRecipe, Recipe, require_place_for, terms_by_factor
from reweigh.model.response import checked_trials
from reweigh.results.storage.checks import Record, codes, distinct_labels, floats, require
from reweigh.results.storage.made_up import checked_rows, of_made_up_rows


def _of_variable(variable: Variable) -> Record:
    match variable:
        case Numbers():
            return {"kind": "numbers", "fields": variable.fields}
        case Booleans():
            return {"kind": "booleans"}
    contrasts = variable.contrasts
    return {
        "kind": "categories",
        "column": variable.lookup.column,
        "levels": variable.lookup.levels,
        "contrasts": None if contrasts is None else {"names": contrasts.names, "matrix": contrasts.matrix},
    }


def _of_design(design: Design) -> Record:
    return {
        "variables": [{"text": text} | _of_variable(each) for text, each in design.variables.items()],
        "centred_splines": sorted(design.centred_splines),
        "blocks": [{"term": block.term, "product": block.product} for block in design.blocks],
    }


def _of_factor(factor: FactorRecipe) -> Record:
    return {
        "values": factor.grouping.values,
        "combinations": list(factor.grouping.combinations),
        "designs": [_of_design(design) for design in factor.designs],
    }


def of_recipe(recipe: Recipe) -> Record:
    formula = recipe.formula
    learned = recipe.learned
    return {
        "formula": formula.text,
        "family": recipe.family.name,
        "link": recipe.family.link,
        "trials": recipe.trials,
        "coding": {
            "read_as": None if formula.read_as == formula.text else formula.read_as,
            "transforms": [{"call": call, "state": state} for call, state in learned.transforms.items()],
            "precisions": list(learned.precisions.items()),
            "compares_as_stored": learned.compares_as_stored,
            "design": _of_design(recipe.design),
            "factors": [_of_factor(factor) for factor in recipe.factors],
            "made_up": of_made_up_rows(recipe),
        },
    }


def _learned(record: Record) -> Learned:
    precisions = dict(record["precisions"])
    require(set(precisions.values()) <= {"float16", "float32"}, "the columns' precisions")
    transforms = {each["call"]: dict(each["state"]) for each in record["transforms"]}
    return Learned(precisions, transforms, bool(record["compares_as_stored"]))


def _variable(record: Record, expression: Expression) -> Variable:
    if record["kind"] == "numbers":
        fields = record["fields"]
        return Numbers(expression, None if fields is None else [int(field) for field in fields])
    if record["kind"] == "booleans":
        return Booleans(expression)
    require(record["kind"] == "categories", "the variables")
    levels = distinct_labels(record["levels"], "the levels")
    lookup = Lookup(str(record["column"]), levels)
    if record["contrasts"] is None:
        return Categories(expression, lookup, None)
    names = [str(name) for name in record["contrasts"]["names"]]
    require(len(names) == len(levels) - 1, "the contrasts")
    matrix = floats(record["contrasts"]["matrix"], (len(names), len(levels)), "the contrasts")
    return Categories(expression, lookup, Contrasts(names, matrix))


def _design(record: Record, products: list[Product], learned: Learned) -> Design:
    """The record's design. `products` supplies only the parsed expressions; the record says how they are coded."""
    expressions = {expression.text: expression for product in products for expression in product}
    centred = set(record["centred_splines"])
    require(all(expressions[text].is_unconstrained_spline for text in centred), "the splines")
    expressions |= {text: expressions[text].centred() for text in centred}
    variables = {each["text"]: _variable(each, expressions[each["text"]]) for each in record["variables"]}
    blocks = [
        Block(str(each["term"]), [(text, bool(is_reduced)) for text, is_reduced in each["product"]])
        for each in record["blocks"]
    ]
    require(sum(block.width(variables) for block in blocks) <= MOST_COLUMNS, "the terms")
    return Design(variables, blocks, centred, learned)


def _grouping(record: Record, by: Product, learned: Learned) -> Grouping:
    """A factor's levels. Each is a combination of one value of each expression in `by`."""
    what = "the grouping levels"
    values = [distinct_labels(each, what) for each in record["values"]]
    require(len(values) == len(by), what)
    n_levels = len(record["combinations"][0])
    pairs = zip(record["combinations"], values, strict=True)
    combinations = np.array([codes(positions, n_levels, len(labels), what) for positions, labels in pairs])
    n_distinct = np.unique(combinations, axis=1).shape[1]
    require(n_distinct == n_levels, what)
    if len(by) == 1:
        # A single expression's levels are its values, in their order.
        require(np.array_equal(combinations[0], np.arange(len(values[0]))), what)
    return Grouping(by, learned, values, combinations)


def _factor(record: Record, group_terms: list[GroupTerm], learned: Learned) -> FactorRecipe:
    grouping = _grouping(record, group_terms[0].by, learned)
    designs = [
        _design(design, group_term.with_margins, learned)
        for design, group_term in zip(record["designs"], group_terms, strict=True)
    ]
    return FactorRecipe(grouping, group_terms, designs)


def to_recipe(record: Record) -> Recipe:
    """A recipe that codes new rows as the saved one did. It has no fitted rows."""
    coding = record["coding"]
    formula = parse(record["formula"])
    # Listing the columns refuses any expression that a formula may not hold.
    formula.columns(None)
    if coding["read_as"] is not None:
        formula = replace(parse(coding["read_as"]), text=formula.text)
    family = family_named(record["family"], record["link"])
    require_place_for(record["trials"], formula, family)
    learned = _learned(coding)
    factors = zip(coding["factors"], terms_by_factor(formula), strict=True)
    recipe = Recipe(
        formula=formula,
        family=family,
        trials=checked_trials(record["trials"]),
        rows=Outline(0, {}),
        n_dropped=0,
        design=_design(coding["design"], formula.with_margins, learned),
        factors=[_factor(each, group_terms, learned) for each, group_terms in factors],
        learned=learned,
    )
    return replace(recipe, made_up_rows=checked_rows(recipe, coding["made_up"]))
