"""The commands and their options. Each imports its work when it runs, so that --help answers at once."""

from typing import TYPE_CHECKING, Any

import click

from reweigh import __version__
from reweigh.cli import options
from reweigh.cli.messages import Command
from reweigh.model.families import FAMILIES

if TYPE_CHECKING:
    from reweigh.reading.table import Source


def _pop_source(given: dict[str, Any]) -> "Source":
    """Removes the file, and the options on how to read it, from `given`."""
    from reweigh.reading.table import Source

    names = given.keys() & {"sheet", "encoding", "decimal", "exact_labels", "control_doses"}
    return Source(given.pop("file"), **{name: given.pop(name) for name in names})


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(__version__, prog_name="reweigh")
def main() -> None:
    """Bayesian dose-response curves, regression and mixed models, from a spreadsheet to a report.

    \b
      reweigh ld50 assay.xlsx --dose conc --response dead --trials total --by strain --report assay.html
      reweigh fit seeds.csv "y ~ x1 + x2 + (1 | plate)" --family binomial --trials n --save seeds.fit
      reweigh predict seeds.fit new.csv --scale outcome --output predictions.csv
    """


@main.command(cls=Command)
@click.argument("file", type=options.INPUT)
@click.option("--dose", metavar="COLUMN", required=True, help="The dose. Rows with 0 or 'control' are controls.")
@click.option(
    "--response",
    "responses",
    metavar="COLUMN",
    required=True,
    multiple=True,
    help="The number that responded, or yes and no. For a wide sheet, repeat it and give --columns-are.",
)
@options.choice("--columns-are", "tanks times assays", "What the --response columns stand for.", has_default=False)
@options.trials
@click.option("--unaffected", metavar="COLUMN", help="In place of --trials: the number that did not respond.")
@click.option("--in-percent", is_flag=True, help="The response is a percentage of --trials.")
@click.option(
    "--control-dose",
    "control_doses",
    metavar="TEXT",
    multiple=True,
    help="Another way that the controls' dose is written, such as 'Solvent control' or 0.19. Repeat it for several.",
)
@click.option("--by", metavar="COLUMN", multiple=True, help="Fit a curve for each label. Repeat it for combinations.")
@click.option("--control", metavar="LABEL", help="A --by label, such as the solvent, whose rows all assays share.")
@click.option("--replicate", metavar="COLUMN", help="Tanks or cups, each at one dose.")
@click.option("--block", metavar="COLUMN", help="Runs or plates that span doses.")
@options.choice("--link", "logit probit cloglog", "The shape of the curve.")
@click.option("--parallel", is_flag=True, help="Give all assays one slope.")
@click.option("--falling", is_flag=True, help="The response falls with dose, as survival or hatching does.")
@options.choice("--dose-scale", "log linear", "Use linear for doses that are logarithms already.")
@click.option(
    "--percent",
    type=click.FloatRange(0, 100, min_open=True, max_open=True),
    metavar="P",
    multiple=True,
    default=[50, 90],
    help="The LD values to give. For several: --percent 10 --percent 50.",
)
@click.option("--reference", metavar="LABEL", multiple=True, help="Give ratios to this assay: a label for each --by.")
@click.option("--name", metavar="TEXT", default="LD", help="What to call the results, such as LC or EC.")
@click.option("--unit", metavar="TEXT", help="The doses' unit, such as mg/L.")
@click.option("--draws", type=int, default=1000, help="The number of posterior draws of each curve: 200 or more.")
@options.level
@options.seed
@options.scheduler
@options.output
@options.report
@options.reading
def ld50(**given: Any) -> None:
    """Estimate LD values from dose-response assays.

    FILE is CSV, TSV or a workbook, or - for standard input.
    """
    from reweigh.cli import ld50

    source = _pop_source(given)
    ld50.run(source, **given)


@main.command(cls=Command)
@click.argument("file", type=options.INPUT)
@click.argument("formula")
@options.choice("--family", " ".join(FAMILIES), "The response's kind.", required=True)
@options.choice("--link", "logit probit cloglog log identity", "By default, the family's usual one.", has_default=False)
@options.trials
@click.option(
    "--prior",
    "--priors",
    "priors",
    metavar="NAME=PRIOR",
    multiple=True,
    help='Such as "sd=PC(1, 0.01)" or "x1=Normal(0, 2)". NAME is a parameter, or one of intercept, coefficients, sd, '
    "correlation, sigma and shape. Repeat it for several.",
)
@options.choice("--method", "auto grid normal importance nuts", "auto takes the cheapest that passes its checks.")
@click.option("--draws", type=int, default=4000, help="The number of posterior draws.")
@click.option("--axes", metavar="NAME=FROM:TO:COUNT", multiple=True, help="For --method grid, each parameter's values.")
@options.choice("--proposal", "adaptive normal", "For --method importance.")
@click.option("--by", metavar="COLUMN", multiple=True, help="Fit the model for each label. Repeat it for combinations.")
@click.option("--effects", is_flag=True, help="List each group's effects too.")
@options.level
@options.seed
@options.scheduler
@click.option(
    "--save",
    type=options.OUTPUT,
    help="Save the fit, for `reweigh predict` or Python. The file includes the fitted rows of the model's columns.",
)
@click.option(
    "--without-data",
    is_flag=True,
    help="With --save, leave the fitted rows out. The file still holds the levels' labels and their effects.",
)
@options.output
@options.report
@options.reading
def fit(**given: Any) -> None:
    """Fit a regression or mixed model.

    FILE is CSV, TSV or a workbook, or - for standard input. FORMULA looks like "y ~ x + (1 | group)".
    """
    from reweigh.cli import fit

    source = _pop_source(given)
    fit.run(source, **given)


@main.command(cls=Command)
@click.argument("saved", metavar="FIT", type=click.Path(exists=True, dir_okay=False))
@click.argument("file", type=options.INPUT, required=False)
@options.choice("--scale", "response link outcome", "The mean, the linear predictor, or a new observation.")
@options.choice(
    "--groups",
    "auto new typical average",
    "auto: known groups use their own effects. new: all are unseen. typical: no effects. average: over all groups.",
)
@options.level
@click.option("--seed", type=int, help="By default, the fit's own.")
@options.output
@options.reading
def predict(**given: Any) -> None:
    """Predict from a saved fit.

    FIT comes from `reweigh fit --save`. FILE holds the new rows; without it, the fitted rows are predicted.
    A fit that was saved with --without-data needs FILE.
    """
    from reweigh.cli import predict

    source = _pop_source(given)
    predict.run(source if source.path else None, **given)


@main.command(cls=Command)
def demo() -> None:
    """Run two classic analyses, and write their figures to ./figures."""
    from reweigh.demo import bioassay, seeds

    bioassay.main()
    click.echo()
    seeds.main()
