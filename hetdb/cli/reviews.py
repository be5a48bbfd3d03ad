"""The commands that record review decisions, pin the reference and list the history."""

from typing import TYPE_CHECKING, Any

import click

from hetdb.cli.common import define_screen_command
from hetdb.cli.printing import print_line
from hetdb.cli.verdicts import report_verdicts

if TYPE_CHECKING:
    from hetdb.screen import Screen


@define_screen_command()
@click.argument("plates", nargs=-1, metavar="[PLATE]...")
@click.option("--accept", is_flag=True, help="Use the plate in spite of the rules that it fails.")
@click.option("--reject", is_flag=True, help="Leave the plate out of the analyses.")
@click.option("--clear", is_flag=True, help="Withdraw --accept or --reject.")
@click.option("--assay", multiple=True, metavar="NAME", help="Decide on only this assay.")
@click.option("--exclude", multiple=True, metavar="WELLS", help="Leave wells out, as in M7:P7,O8.")
@click.option("--include", multiple=True, metavar="WELLS", help="Use excluded wells again.")
@click.option("--reason", metavar="TEXT", help="Why. It is kept with the decision.")
@click.option("--by", metavar="NAME", help="Who decides.  [default: your login name]")
def review(screen: Screen, plates: tuple[str, ...] = (), **options: Any) -> None:
    """Accept or reject plates, or exclude wells. With DB alone, show what awaits a decision.

    A reviewed plate no longer sets the exit status. The suites' verdict stays on record.

    \b
    hetdb review screen.duckdb P0007 --reject --reason "cytokine had expired"
    """
    decisions = [name for name in ("accept", "reject", "clear") if options.pop(name, False)]
    if len(decisions) > 1:
        raise click.UsageError("give only one of --accept, --reject and --clear.")
    if decisions:
        options["decision"] = decisions[0]
    if plates or options:
        report_verdicts(lambda: screen.review(*plates, **options))
    else:
        report_verdicts(screen.status)


@define_screen_command()
@click.option("--reset", is_flag=True, help="Discard the pin, and choose again from all plates.")
def pin(screen: Screen, reset: bool = False) -> int:
    """Keep the automatic reference as it is, so that new plates change no earlier verdict.

    A validation does this by itself once four agreeing plates pass.

    \b
    hetdb pin screen.duckdb
    """
    return report_verdicts(lambda: screen.pin(reset=reset))


@define_screen_command()
@click.argument("plates", nargs=-1, metavar="[PLATE]...")
def history(screen: Screen, plates: tuple[str, ...] = ()) -> None:
    """Show when each plate's verdict or cells changed and why, and who decided what.

    \b
    hetdb history screen.duckdb P0007
    """
    for row in screen.history(*plates).to_pylist():
        subject = row["readout"] or (row["reviewer"] and f"by {row['reviewer']}")
        event = f"{row['event']} ({subject})" if subject else row["event"]
        reason_suffix = f": {row['reasons']}" if row["reasons"] else ""
        timestamp = f"{row['time']:%Y-%m-%d %H:%M} UTC"
        print_line(f"{row['plate']}  {timestamp}  {event}{reason_suffix}")


COMMANDS = [review, pin, history]
