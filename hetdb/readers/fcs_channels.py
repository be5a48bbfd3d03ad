"""Decodes the events of an FCS data set to linear values, as the standard defines them."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hetdb.errors import InputError
from hetdb.readers.fcs_segments import DataSet, build_damage_error

_FLOAT_BYTES = {"F": 4, "D": 8}


@dataclass(frozen=True)
class Channel:
    """One parameter: its names, how a value is stored, and how it is scaled."""

    name: str
    marker: str
    is_time: bool
    is_integer: bool
    byte_order: list[int]  # The indexes of a value's bytes, from the least significant.
    value_range: float
    decades: float  # 0 for a linear channel.
    log_offset: float  # The linear value of 0 in a logarithmic channel.
    gain: float
    time_step: float

    def decode_values(self, value_bytes: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return the linear values of `value_bytes`, which has one row for each event."""
        width = len(self.byte_order)
        little_endian = np.zeros((len(value_bytes), 8 if self.is_integer else width), np.uint8)
        little_endian[:, :width] = value_bytes[:, self.byte_order]
        stored = little_endian.view("<u8" if self.is_integer else f"<f{width}")[:, 0]
        if self.is_integer and 1 < self.value_range < 2 ** (8 * width):
            # The bits above $PnR are not part of the value; instruments keep flags in them.
            stored &= np.uint64(2 ** (math.ceil(self.value_range) - 1).bit_length() - 1)
        with np.errstate(all="ignore"):
            values = stored.astype(np.float64)
            if self.decades:
                return 10 ** (self.decades * values / self.value_range) * self.log_offset
            return values * self.time_step if self.is_time else values / self.gain


def parse_channels(data_set: DataSet, notes: list[str]) -> list[Channel]:
    """Return the channels of `data_set`. A message about `$TIMESTEP` is appended to `notes`."""
    if (mode := data_set.keywords.get("$MODE", "L")).upper() != "L":
        raise InputError(
            f"{data_set.path} holds histograms ($MODE {mode}), not events. Export it in list mode."
        )
    if not (channel_count := data_set.get_integer("$PAR")):
        raise build_damage_error(data_set.path, "it has no number of channels ($PAR)")
    step_text = data_set.keywords.get("$TIMESTEP", "1")
    if not (time_step := _parse_number(step_text)) or time_step < 0:
        notes.append(f'$TIMESTEP is "{step_text}", not a positive number, so Time is not scaled')
        time_step = 1
    return [_parse_channel(data_set, number, time_step) for number in range(1, channel_count + 1)]


def _parse_channel(data_set: DataSet, number: int, time_step: float) -> Channel:
    keywords, prefix = data_set.keywords, f"$P{number}"

    def parse_required_number(suffix: str, text: str) -> float:
        if (value := _parse_number(text)) is None:
            raise build_damage_error(data_set.path, f'{prefix}{suffix} has "{text}" for a number')
        return value

    data_type = keywords.get(f"{prefix}DATATYPE", keywords.get("$DATATYPE", "")).upper()
    width = _get_value_width(data_set, prefix, data_type)
    name = keywords.get(f"{prefix}N") or keywords.get(f"{prefix}S") or f"P{number}"
    is_time = "time" in (name.lower(), keywords.get(f"{prefix}TYPE", "").lower())
    decades_text, _, offset_text = keywords.get(f"{prefix}E", "0").partition(",")
    decades = max(parse_required_number("E", decades_text), 0)
    if data_type != "I" and "GTI$WELL" in keywords:
        decades = 0  # Guava's floats are logarithms already, not channel numbers up to $PnR.
    value_range = _parse_number(keywords.get(f"{prefix}R", "")) or 0
    if decades and value_range <= 0:
        raise build_damage_error(data_set.path, f"the log channel {name} has no range ({prefix}R)")
    return Channel(
        name,
        keywords.get(f"{prefix}S", ""),
        is_time,
        data_type == "I",
        _parse_byte_order(data_set, width),
        value_range,
        decades,
        (decades and parse_required_number("E", offset_text or "0")) or 1,
        1 if is_time else parse_required_number("G", keywords.get(f"{prefix}G", "1")) or 1,
        time_step,
    )


def _get_value_width(data_set: DataSet, prefix: str, data_type: str) -> int:
    """Return the number of bytes in a value of the channel whose keywords start with `prefix`."""
    if not data_type or f"{prefix}B" not in data_set.keywords:
        raise build_damage_error(data_set.path, f"it lacks $DATATYPE or {prefix}B")
    bits = data_set.get_integer(f"{prefix}B")
    if bits in range(8, 65, 8) and (data_type == "I" or _FLOAT_BYTES.get(data_type) == bits // 8):
        return bits // 8
    raise InputError(
        f"{data_set.path} stores values as $DATATYPE {data_type} with {prefix}B "
        f"{data_set.keywords[f'{prefix}B']}. Only floats and integers of whole bytes can be read: "
        "export it as FCS 3.1."
    )


def _parse_byte_order(data_set: DataSet, width: int) -> list[int]:
    text = data_set.keywords.get("$BYTEORD", "")
    order = [int(digit) - 1 for digit in re.findall("[0-9]", text)]
    ascending = list(range(len(order)))
    if order and order in (ascending, ascending[::-1]):
        return list(range(width))[:: 1 if order == ascending else -1]
    if sorted(order) == list(range(width)):
        return np.argsort(order).tolist()
    raise build_damage_error(data_set.path, f'$BYTEORD "{text}" is no order of {width} bytes')


def _parse_number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))  # Some programs write the locale's decimal comma.
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def decode_events(content: bytes, channels: list[Channel]) -> list[NDArray[np.float64]]:
    """Return the values of each of `channels` in `content`, which holds whole events."""
    stops = np.cumsum([len(channel.byte_order) for channel in channels])
    events = np.frombuffer(content, np.uint8).reshape(-1, stops[-1])
    return [
        channel.decode_values(value_bytes)
        for channel, value_bytes in zip(channels, np.hsplit(events, stops[:-1]), strict=True)
    ]
