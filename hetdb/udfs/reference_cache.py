"""Looks up reference distributions by content hash, because a UDF cannot query the database."""

from weakref import WeakValueDictionary

from hetdb.stats.groups import Floats

# Sorted values by content hash. An entry lasts only as long as its owner refers to the array: a
# `DatabaseState`, or a task on a cluster worker.
REFERENCE_CACHE: WeakValueDictionary[str, Floats] = WeakValueDictionary()


def get_reference(content_hash: str) -> Floats:
    """Return the sorted values of the reference distribution that has `content_hash`."""
    if (values := REFERENCE_CACHE.get(content_hash)) is None:
        raise LookupError("the reference has changed; call hetdb.connect again")
    return values
