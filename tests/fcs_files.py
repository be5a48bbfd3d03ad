"""Writes FCS files byte by byte, including the faults that instruments write."""

import numpy as np

DATA_START = 2048


def build_fcs(channels, keywords=(), *, data=None, version="3.1", header_offsets=None):
    """Return a data set of big-endian floats, or of the bytes `data`.

    `channels` maps each name to its values. `keywords` override the defaults; None omits one.
    """
    events = np.column_stack(list(channels.values()))
    data = events.astype(">f4").tobytes() if data is None else data
    offsets = DATA_START, DATA_START + len(data) - 1
    pairs = {"$BEGINDATA": offsets[0], "$ENDDATA": offsets[1], "$BYTEORD": "4,3,2,1"}
    pairs |= {"$DATATYPE": "F", "$MODE": "L", "$PAR": len(channels), "$TOT": len(events)}
    for number, name in enumerate(channels, start=1):
        pairs |= {f"$P{number}N": name, f"$P{number}B": 32}
        pairs |= {f"$P{number}E": "0,0", f"$P{number}R": 262144}
    fields = (
        str(field).replace("/", "//")
        for pair in (pairs | dict(keywords)).items()
        if pair[1] is not None
        for field in pair
    )
    text = f"/{'/'.join(fields)}/".encode()
    header = (58, 57 + len(text), *(header_offsets or offsets), 0, 0)
    head = f"FCS{version}    {''.join(f'{offset:>8}' for offset in header)}".encode() + text
    return head.ljust(DATA_START) + data


def write_fcs(path, channels=None, keywords=(), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(build_fcs(channels or {"FSC-A": [1.5, 2.5]}, keywords, **options))
    return path
