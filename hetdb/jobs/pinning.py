"""The job of `pin`: pins the automatic reference now, or chooses it again."""

from hetdb.errors import InputError
from hetdb.jobs import refresh
from hetdb.jobs.database import Database, DataFrame
from hetdb.jobs.qc import VERDICTS_QUERY
from hetdb.progress import log
from hetdb.qc.reference_pins import store_pins
from hetdb.store.settings import read_settings
from hetdb.store.statements import Connection, fetch_scalar

# The reference that the user last saw, which is that of the latest validation.
_UNPINNED_REFERENCES_SQL = """
    select readout, list(plate order by plate) from reference_history
    inner join plate_readouts using (plate, readout)
    semi join readout_controls using (readout)
    anti join (
        from (select plate, readout from named_references
            union all select plate, readout from pinned_references)
        inner join plate_readouts using (plate, readout)
    ) using (readout, batch_order)
    where not is_named and validation_id = (select max(validation_id) from validations)
    group by readout order by readout
"""
_TWO_GROUPS_SQL = """
    select min(readout || ': ' || reason) from qc_results
    where rule = 'two_groups' and not passed and list_contains(?, readout)
        and validation_id = (select max(validation_id) from validations)
"""
_AUTOMATIC_READOUT_COUNT_SQL = """
    select count(*) from plate_readouts anti join (
        from named_references inner join plate_readouts using (plate, readout)
    ) using (readout, batch_order)
"""


def pin_reference(database: Database, *, reset: bool) -> DataFrame:
    """Pin the automatic reference or, if `reset`, choose it again; return the new verdicts."""
    with database.open_file() as con:
        if not fetch_scalar(con, "select count(*) from validations"):
            raise InputError("there is no reference to pin yet. Run `hetdb validate` first.")
        if _delete_pins(con) if reset else _pin_latest_references(con):
            refresh.run_validation(con, read_settings(con), notify=False)
        return database.fetch_table(con, VERDICTS_QUERY)


def _pin_latest_references(con: Connection) -> bool:
    """Pin the references that are neither named nor pinned; return whether there were any."""
    references = dict(con.execute(_UNPINNED_REFERENCES_SQL).fetchall())
    if not references:
        log.info("the reference plates are named or pinned already")
        return False
    if reason := fetch_scalar(con, _TWO_GROUPS_SQL, list(references)):
        raise InputError(f"{reason}.")
    store_pins(con, references, is_automatic=False)
    return True


def _delete_pins(con: Connection) -> bool:
    if not fetch_scalar(con, _AUTOMATIC_READOUT_COUNT_SQL):
        raise InputError(
            "the reference plates are named, so there is none to choose. Name others with "
            "--reference, or remove the names with `hetdb config DB --unset reference`."
        )
    con.execute("delete from reference_pins")
    return True
