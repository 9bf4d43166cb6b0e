"""The ``gemfix`` command."""

from enum import StrEnum
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

import gemfix_plugins
from gemfix_bench import suites
from gemfix_plugins.extras import from_extra

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_SUITES = [module.name for module in iter_modules(suites.__path__) if module.name[0] != "_"]
Suite = StrEnum("Suite", _SUITES)  # type: ignore[misc]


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
    suite: Annotated[Suite, typer.Argument(help="What to measure.")] = Suite["quick"],
    data: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Read the data sets here, not download."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small run, to see it work.")] = False,
    full: Annotated[bool, typer.Option("--full", help="The full size; it can take hours.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(
            dir_okay=False,
            help="The HTML page. JSON and CSV go beside it.",
            show_default="output/SUITE.html",
        ),
    ] = None,
    extra: Annotated[
        list[str] | None, typer.Option("--with", help="Add a slow method, such as ShaplEIG.")
    ] = None,
    store: Annotated[
        Path, typer.Option(file_okay=False, help="Where finished work is kept, to resume from.")
    ] = Path("output/store"),
    fresh: Annotated[bool, typer.Option("--fresh", help="Repeat finished work too.")] = False,
) -> None:
    """Run a suite on one thread and write its report. Run it again to resume."""
    from gemfix_bench.data import DataError
    from gemfix_bench.formats import require_suffix
    from gemfix_bench.methods import all_methods
    from gemfix_bench.session import Session, Size

    if quick and full:
        raise typer.BadParameter("Pass --quick or --full, not both.")
    if unknown := set(extra or ()) - all_methods().keys():
        raise typer.BadParameter(f"No method {sorted(unknown)}. There are {list(all_methods())}.")
    page = report or Path(f"output/{suite}.html")
    try:
        require_suffix(page)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    page.parent.mkdir(parents=True, exist_ok=True)
    size: Size = "quick" if quick else "full" if full else "default"
    session = Session(data, size, store, fresh, extra or (), progress=True)
    run = from_extra(f"{suites.__name__}.{suite}", "run", "all")
    with threadpool_limits(1):
        try:
            found = session.finish(run(session))
        except (DataError, KeyboardInterrupt) as stop:
            typer.echo(str(stop) or "\nStopped. The same command goes on from here.", err=True)
            raise typer.Exit(1 if isinstance(stop, DataError) else 130) from None
    saved = found.save(page)
    print(f"{found}\n\nSaved {', '.join(map(str, saved))}")
