"""The command that sets runs side by side."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from distfrag.cli.printing import print_table
lazy from distfrag.commands.compare import Pair, Run, compare
lazy from distfrag.evaluation.accuracy import confidence_interval

app = typer.Typer()


@app.command("compare")
def compare_command(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN RUN...", help="The runs' folders or URLs.")
    ],
) -> None:
    """Show how runs' settings differ, and test whether their accuracies do."""
    found = compare(runs)
    columns = [_figures(run) for run in found.runs]
    print_table(
        [
            ["", *runs],
            *([name, *map(_typed, values)] for name, values in found.settings.items()),
            *([name, *(column[name] for column in columns)] for name in columns[0]),
        ]
    )
    if not found.settings:
        print("The settings are the same.")
    for pair in found.pairs:
        _print_pair(pair, [runs[position] for position in pair.runs], len(found.pairs))


def _figures(run: Run) -> dict[str, str]:
    figures = dict.fromkeys(("Training images", "Test images", "Accuracy", "95% interval"), "-")
    if run.training_images is not None:
        figures["Training images"] = f"{run.training_images:,}"
    figures["Test images"] = "unfinished" if run.outcomes is None else f"{len(run.outcomes):,}"
    if run.outcomes:
        images = len(run.outcomes)
        right = sum(outcome.right for outcome in run.outcomes)
        figures["Accuracy"] = f"{right / images:.1%}"
        figures["95% interval"] = "{:.1%} to {:.1%}".format(*confidence_interval(right, images))
    return figures


def _print_pair(pair: Pair, names: Sequence[str], pairs: int) -> None:
    both = " and ".join(names)
    if not pair.shared:
        print(f"\n{both} share no test images, so there is no paired test.")
        return
    print(f"\n{both} share {pair.shared:,} test images:")
    print_table(
        [
            [f"  {name}", f"{right / pair.shared:.1%}", f"{alone:,} right that the other misses"]
            for name, right, alone in zip(names, pair.right, pair.alone, strict=True)
        ]
    )
    if pair.right[0] == pair.right[1]:
        verdict = "they are equally accurate here"
    elif pair.significant:
        better = names[0] if pair.right[0] > pair.right[1] else names[1]
        verdict = f"{better} is better"
    else:
        verdict = "chance could explain the difference"
    allowing = f" (allowing for {pairs} comparisons)" if pairs > 1 else ""
    print(f"  Exact paired test: p = {pair.p_value:.3g}; {verdict}{allowing}.")


def _typed(value: Any) -> str:
    """Show a setting as it is typed."""
    if isinstance(value, list) and value:
        return ",".join(":".join(each) if isinstance(each, list) else str(each) for each in value)
    if value is None or value == []:
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
