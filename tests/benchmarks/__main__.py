from pathlib import Path

import click

from .report import publish
from .rows import GROUPS, ROWS
from .session import Session
from .systems import SYSTEMS

LISTING = "\n\n".join(
    f"{name}: {', '.join(row.name for row in rows)}" for name, rows in GROUPS.items()
)


def parse_systems(context, parameter, text):
    choice = click.Choice(SYSTEMS, case_sensitive=False)
    return [choice.convert(name.strip(), parameter, context) for name in text.split(",")]


@click.command(epilog=LISTING)
@click.argument(
    "names", nargs=-1, metavar="[ROW|GROUP]...", type=click.Choice([*GROUPS, *ROWS], False)
)
@click.option(
    "--only", default=",".join(SYSTEMS), callback=parse_systems, help="Such as relay,huey."
)
@click.option("--quick", is_flag=True, help="One round at a fifth of the size.")
@click.option("--rounds", type=click.IntRange(1), help="Trials of each side.  [default: 3]")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(__file__).parent / "results",
    help="The folder for the report.",
)
def main(names, only, quick, rounds, out):
    """Measure relay beside its peers. Exits 1 if relay failed a row or missed a target."""
    rows = [row for name in names or GROUPS for row in GROUPS.get(name) or [ROWS[name]]]
    session = Session(list(dict.fromkeys(rows)), only, quick)
    session.run(rounds or (1 if quick else 3))
    findings = publish(session, out)
    raise SystemExit(any(finding.verdict in ("FAILED", "MISSED") for finding in findings))


if __name__ == "__main__":
    main(prog_name="python -m tests.benchmarks")
