"""The `gpformula` command. Heavy imports wait inside the commands, so that `--help` is instant."""

import gc
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from gpformula import __version__
from gpformula.errors import GpError, GpWarning
from gpformula.export.writing import check_destinations, write_files
from gpformula.interfaces.plot_files import check_format, plot_file
from gpformula.options import BACKENDS, COVARIANCES, PLOT_KINDS, STUDIES, Options

EXAMPLES = ("stackloss", "statecrime")


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Errors and warnings as one message each on stderr."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", GpWarning)
        try:
            yield
        except BrokenPipeError:
            raise
        except (GpError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("There is not enough memory. Use fewer rows or terms.") from None
        finally:
            for message in dict.fromkeys(str(warning.message) for warning in caught):
                click.echo(f"Warning: {message}", err=True)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Imports make many objects that all survive, so in this short process looking for garbage only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _number_or_name(_: Any, __: Any, text: str | None) -> Any:
    try:
        numbers = tuple(float(part) for part in (text or "").split(","))
    except ValueError:
        return text
    return numbers[0] if len(numbers) == 1 else numbers


def _registered(context: click.Context, option: click.Parameter, name: str) -> str:
    """Check a name against its registry, which is too slow to load for `--help`."""
    with _collector_paused():
        from gpformula.criteria.criteria import CRITERIA
        from gpformula.estimators.estimators import ESTIMATORS

    return click.Choice(list(CRITERIA if option.name == "criterion" else ESTIMATORS)).convert(name, option, context)


def _ties(_: Any, __: Any, pairs: tuple[tuple[str, str], ...]) -> dict[str, list[str]]:
    return {term: [others for same, others in pairs if same == term] for term, _ in pairs}


def _one_character(_: Any, __: Any, text: str | None) -> str | None:
    text = "\t" if text in ("\\t", "tab") else text
    if text is not None and (len(text) != 1 or not text.isascii() or text in '"\r\n'):
        raise click.BadParameter("use one character, or 'tab'.")
    return text


class _Command(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """On Windows, click would expand a formula's %%, * and ~ as if they were part of a file's name."""
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)


_overwrite = click.option("--overwrite", is_flag=True, help="Replace files that gpformula did not write.")


@click.group(cls=_Command, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="gpformula")
def main() -> None:
    """Choose the predictors of a linear regression, exactly, when the data has outliers.

    \b
    gpformula select "log(price) ~ . - id" cars.csv
    gpformula example statecrime | gpformula select "murder ~ ." -
    """


@main.command()
@click.argument("formula")
@click.argument("file", type=click.File("rb"))
@click.option(
    "--criterion", default=Options.criterion, callback=_registered, help="gp, aic, aicc, bic, cp, rfpe or rbic."
)
@click.option("--penalty", default=Options.penalty, callback=_number_or_name, help="p1, p2, p3, or a price per column.")
@click.option("--scale", default=Options.scale, callback=_number_or_name, help="robust, paper, or a known sigma.")
@click.option(
    "--estimator", default=Options.estimator, callback=_registered, help="auto, huber, mm, bisquare, hampel or ols."
)
@click.option("--tuning", callback=_number_or_name, help="The loss's constant; a,b,c for hampel.")
@click.option("--cov", type=click.Choice(COVARIANCES), default=Options.cov, help="auto tests for unequal variances.")
@click.option("--cluster", metavar="COLUMN", help="Groups of rows whose errors may be correlated.")
@click.option("--force-in", metavar="TERM", multiple=True, help="A term that every model holds; repeatable.")
@click.option("--exposure", metavar="TERM", multiple=True, help="Forced in, with the terms that predict it.")
@click.option("--never-together", metavar="'A + B'", multiple=True, help="At most one of these terms; repeatable.")
@click.option(
    "--only-with", type=(str, str), metavar="TERM OTHERS", multiple=True, callback=_ties, help="TERM needs OTHERS."
)
@click.option("--max-terms", type=int, help="The most terms in a model, forced ones included.")
@click.option("--n-best", type=int, default=Options.n_best, help="How many models to list.")
@click.option("--weights", metavar="COLUMN", help="Inverse variances.")
@click.option(
    "--missing", type=click.Choice(["drop", "raise", "fill"]), default="drop", help="Rows with missing values."
)
@click.option("--backend", type=click.Choice(BACKENDS), default=Options.backend, help="What scores the candidates.")
@click.option("--time-limit", default=Options.time_limit, callback=_number_or_name, help="Seconds to search, or auto.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the summary.")
@click.option(
    "--plot",
    "plots",
    type=(click.Choice([*PLOT_KINDS, "inclusion"]), click.Path(dir_okay=False, path_type=Path)),
    multiple=True,
    metavar="KIND FILE",
    help=f"Save a plot as PNG, PDF, SVG, EPS, TIFF or JPEG; repeatable. KIND is {', '.join(PLOT_KINDS)} or inclusion.",
)
@click.option("--bootstrap", "n_reps", type=int, metavar="N", help="Repeat the selection on N resamples.")
@click.option("--seed", type=int, default=1, help="For the resamples.")
@click.option("--to-r", type=click.Path(dir_okay=False), help="Write an R script that checks the result.")
@_overwrite
@click.option("--sep", callback=_one_character, help="The field separator, if it is not found.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the file leaves it open.")
@click.option("--encoding", help="For text that is not UTF-8 or UTF-16, such as cp1252.")
@click.option("--sheet", help="An Excel sheet's name, or its number from 1.")
@click.option("--date-format", help="Such as %d/%m/%Y, if the file leaves it open.")
@click.option("--na", metavar="TEXT", multiple=True, help="Also means missing, such as -99; repeatable.")
@click.option("--no-header", is_flag=True, help="The first row is data. The columns are V1, V2, ...")
@click.option("--row-labels", is_flag=True, help="The first column labels the rows.")
@click.option("--keep-totals", is_flag=True, help="Rows that look like totals or means are observations.")
def select(
    formula: str,
    file: Any,
    as_json: bool,
    plots: Any,
    to_r: str | None,
    overwrite: bool,
    n_reps: int | None,
    seed: int,
    **options: Any,
) -> None:
    """Select from FORMULA's terms, and print the summary.

    FILE is delimited text, Excel, Parquet, Stata, SPSS, SAS or .rds, compressed or not; - is standard input.
    FORMULA is written as in R, and is run as code.
    """
    with _plain_messages():
        with _collector_paused():
            from gpformula import gp_select
            from gpformula.interfaces.files import read_table
            from gpformula.interfaces.request import request_from

        script = [Path(to_r), Path(to_r).with_name(f"{Path(to_r).stem}_data.csv")] if to_r else []
        for _, path in plots:
            check_format(path)
        check_destinations([*(path for _, path in plots), *script], overwrite)
        request, options = request_from(formula, options)
        result = gp_select(formula, read_table(file.read(), request), context={}, **options)
        if n_reps is None and "inclusion" in dict(plots):
            n_reps = 1000
        boot = None if n_reps is None else result.bootstrap(n_reps, seed=seed)
        summaries = (str(part.summary()) for part in (result, boot) if part)
        click.echo(_as_json(result, boot) if as_json else _printable("\n\n".join(summaries)))
        drawn = {
            path: plot_file(boot.plot if boot and kind == "inclusion" else partial(result.plot, kind), path)
            for kind, path in plots
        }
        if to_r:
            result.to_r(to_r, overwrite=overwrite)
        write_files(drawn, overwrite)


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _as_json(result: Any, boot: Any) -> str:
    answer = {
        "selected": result.selected,
        "formula": result.formula,
        "params": result.params.to_dict(),
        "bse": result.best.bse.to_dict(),
        "pvalues": result.pvalues.to_dict(),
        "conf_int": result.conf_int().T.to_dict("list"),
        "scale": result.best.scale,
        "nobs": result.best.nobs,
        "n_dropped": len(result.dropped_rows),
        "set_aside": list(map(str, result.set_aside)),
        "cov": result.cov,
        "left_out": result.left_out.to_dict(),
        "table": result.table.to_dict("records"),
        "search": asdict(result.search),
        "notes": result.notes,
        **({"inclusion": boot.inclusion.to_dict()} if boot else {}),
    }
    # JSON has no NaN or Infinity, so they become null, wherever they are.
    return json.dumps(json.loads(json.dumps(answer), parse_constant=lambda _: None), indent=2)


@main.command()
@click.argument("studies", nargs=-1, type=click.Choice(STUDIES))
@click.option("--n-reps", type=int, default=1000, help="Runs in each cell.")
@click.option("--seed", type=int, default=1, help="The same seed gives the same numbers.")
@click.option("--n-jobs", type=int, default=-1, help="Workers; -1 is one for each core.")
@click.option("--plots", type=click.Path(file_okay=False, path_type=Path), help="A folder for the studies' plots.")
@_overwrite
def paper(studies: tuple[str, ...], n_reps: int, seed: int, n_jobs: int, plots: Path | None, overwrite: bool) -> None:
    """Rerun the paper's experiments, all or some, beside its figures."""
    with _plain_messages():
        from gpformula.interfaces.paper import run_study

        studies = tuple(dict.fromkeys(studies or STUDIES))
        if plots:
            plots.mkdir(parents=True, exist_ok=True)
            check_destinations([plots / f"{name}.pdf" for name in studies if name != "bootstrap"], overwrite)
        for name in studies:
            summary, draw = run_study(name, n_reps, seed, n_jobs)
            click.echo(f"{summary}\n")
            if plots and draw:
                path = plots / f"{name}.pdf"
                write_files({path: plot_file(draw, path)}, overwrite)


@main.command()
@click.argument("name", type=click.Choice(EXAMPLES))
def example(name: str) -> None:
    """Print a public-domain data set from statsmodels as CSV."""
    from importlib import import_module

    data = import_module(f"statsmodels.datasets.{name}").load_pandas().data
    click.echo(data.to_csv(index=data.index.name is not None, index_label="", lineterminator="\n"), nl=False)
