"""Makes the controls that only some readouts use visible in `layout`, by role and by name."""

from collections.abc import Collection, Sequence

from hetdb.layout.control_labels import RoleLabel, parse_role_label
from hetdb.layout.well_annotations import DesignWell


def merge_readout_roles(roles: list[str], readout_roles: Collection[Sequence[str]]) -> list[str]:
    """Return the screen's `roles`, with the readouts' wells for each control that it lacks.

    A well that is negative for one readout and positive for another becomes a "control".
    """
    missing_roles = {"negative", "positive"} - set(roles)
    merged = list(roles)
    for index, well_roles in enumerate(zip(roles, *readout_roles, strict=True)):
        if missing_roles.intersection(well_roles):
            control_roles = {"negative", "positive"}.intersection(well_roles)
            merged[index] = control_roles.pop() if len(control_roles) == 1 else "control"
    return roles if merged == roles else merged


def name_control_wells(wells: Sequence[DesignWell], roles: Sequence[str]) -> None:
    """Set the missing treatment of a control to its label in the role column, such as "LMNA".

    If a well already has that treatment, " (control)" is appended, so that they are not replicates.
    """
    treatments = {well.treatment.casefold() for well in wells if well.treatment}
    for well, role in zip(wells, roles, strict=True):
        if well.treatment is None and role not in ("sample", "empty"):
            names = (text for text in well.role_texts if not parse_role_label(text, True))
            # A code, such as "1" or "yes", is a recognised label only because of its column.
            if (name := next(names, "")) and well.label in (None, RoleLabel.CONTROL):
                well.treatment = f"{name} (control)" if name.casefold() in treatments else name
