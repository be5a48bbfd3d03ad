"""Keeps a plate's name when the file or directory that gave that name is renamed."""

from collections import defaultdict
from collections.abc import Sequence

from hetdb.loading.source_records import is_path_missing
from hetdb.readers.source import Source
from hetdb.store.statements import Connection

_KNOWN_SOURCES_SQL = """
    select coalesce(barcode, plate), path, content_hash, name_in_path
    from sources inner join plates using (plate)
    union all
    select barcode, path, content_hash, name_in_path from removed_sources
    order by all
"""


def restore_plate_names(con: Connection, sources: Sequence[Source]) -> list[str]:
    """Give each renamed export in `sources` its earlier barcode; return a note on each new rename.

    An export was renamed if its path names a new plate, and it has the content of a loaded or
    removed export that no longer exists.
    """
    known_barcodes: set[str] = set()
    barcodes_by_name: dict[str, str] = {}
    origins_by_hash: dict[str, list[tuple[str, str]]] = defaultdict(list)
    barcodes_by_path: dict[str, set[str]] = defaultdict(set)
    for barcode, path, content_hash, name_in_path in con.execute(_KNOWN_SOURCES_SQL).fetchall():
        known_barcodes.add(barcode)
        origins_by_hash[content_hash].append((barcode, path))
        barcodes_by_path[path].add(barcode)
        if name_in_path:
            barcodes_by_name[name_in_path] = barcode
    names = [(source, min(source.barcodes)) for source in sources if len(source.barcodes) == 1]
    notes = []
    for source, name in names:
        if name in known_barcodes or name in barcodes_by_name:
            continue
        # A path gives another name if it is found in a directory, or is no longer given --plate.
        if len(barcodes := barcodes_by_path[source.location]) == 1 and source.is_named_by_path:
            barcodes_by_name[name] = min(barcodes)
            continue
        for barcode, path in origins_by_hash[source.content_hash]:
            if is_path_missing(path) and source.is_named_by_path:
                barcodes_by_name[name] = barcode
                notes.append(
                    f'"{name}" is the renamed export of "{barcode}", which keeps its name. '
                    "To change that name, load the export with --plate."
                )
                break
    for source, name in names:
        if name in barcodes_by_name and source.is_named_by_path:
            source.rename_plate(barcodes_by_name[name])
    return notes
