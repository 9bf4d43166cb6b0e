"""The ``gemfix`` command."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

import gemfix_plugins
from gemfix_bench import studies
from gemfix_plugins.extras import from_extra

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Study = StrEnum("Study", [module.name for module in iter_modules(studies.__path__)])  # type: ignore[misc]


@app.command()
def backends() -> None:
    """List the registered back ends."""
    for name, factory in sorted(gemfix_plugins.backends().items()):
        print(f"{name:12} {getattr(factory, '__module__', '').partition('.')[0]}")


@app.command()
def demo(
    output: Annotated[Path, typer.Option(help="The folder for the plots.")] = Path("output"),
    rows: Annotated[int, typer.Option(min=2, max=200, help="How many rows to explain.")] = 20,
) -> None:
    """Explain a model through shap, print the error beside KernelExplainer's, and save plots."""
    from_extra("gemfix_bench.demo", "run", "shap")(output, rows)


@app.command()
def bench(
    study: Study,
    data: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="The data sets' folder.")
    ] = None,
    quick: Annotated[bool, typer.Option(help="A small run, to see that it works.")] = False,
    report: Annotated[Path | None, typer.Option(help="Also save the tables as HTML.")] = None,
) -> None:
    """Repeat one of the measurements in the docs, on one thread."""
    from gemfix_bench.report import Report

    module = f"{studies.__name__}.{study}"
    run = from_extra(module, "run", "all")
    with threadpool_limits(1):
        found = Report(study, import_module(module).__doc__ or "", run(data, quick=quick))
    print(found)
    if report:
        found.save(report)
