"""The plates' failures and reviews: their list, their commands, and what is left out."""

import shlex

from hetdb.display.browser.selection import Selection
from hetdb.display.browser.snapshot import Record, Snapshot

MAX_LISTED_PLATES = 200
# Stands for the screen's database, whose path a published copy does not store.
_DATABASE_PLACEHOLDER = "SCREEN.duckdb"


def build_reviews_context(selection: Selection, path: str) -> dict[str, object]:
    """Return the template variables of the list of reasons, and of the notices on omitted wells."""
    snapshot, state = selection.snapshot, selection.state
    rows, omitted_count = selection.get_cached(
        "listed_plates", lambda: _list_plates(snapshot, path)
    )
    picked_plates = [
        plate
        for plate in snapshot.plates
        if plate["plate"] in state.plates and plate["plate"] not in selection.plates_in_scope
    ]
    picked_names = [
        name
        for key, names in state.picked_names.items()
        if names
        for name in selection.find_omitted_names(key)
        if name in names
    ]
    return {
        "rows": rows,
        "omitted_count": omitted_count,
        "left_out_plates": picked_plates,
        "left_out_names": picked_names,
    }


def build_review_commands(plate: Record, path: str) -> dict[str, str]:
    """Return the `hetdb review` commands that apply to a row of `plate_status`, by decision."""
    failure = " ".join((plate["reasons"] or "").split(":")[0].split())
    if plate["review"]:
        reasons = {"clear": "the review is withdrawn"}
    elif plate["status"] == "failed":
        reasons = {"accept": f"usable although {failure}", "reject": failure}
    else:
        return {}
    assay = [f"--assay={plate['assay']}"] if plate["assay"] else []
    commands = {}
    for decision, reason in reasons.items():
        arguments, options = [path, plate["plate"]], [f"--{decision}", *assay, "--reason", reason]
        is_like_option = any(argument.startswith("-") for argument in arguments)
        words = [*options, "--", *arguments] if is_like_option else [*arguments, *options]
        commands[decision] = shlex.join(["hetdb", "review", *words])
    return commands


def _list_plates(snapshot: Snapshot, path: str) -> tuple[list[Record], int]:
    """Return the failed and reviewed plates, the other readouts' failures, then the warnings."""
    failed = [plate for plate in snapshot.plates if plate["status"] == "failed" or plate["review"]]
    warned = [
        plate
        for plate in snapshot.plates
        if plate["warnings"] and plate["status"] != "failed" and not plate["review"]
    ]
    plates = failed + snapshot.other_failures + warned
    path = _DATABASE_PLACEHOLDER if snapshot.is_published else path
    rows = [
        plate | {"commands": build_review_commands(plate, path)}
        for plate in plates[:MAX_LISTED_PLATES]
    ]
    return rows, len(plates) - len(rows)
