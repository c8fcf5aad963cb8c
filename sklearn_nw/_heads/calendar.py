"""Dates as days on a local clock, in which the calendar's cycles can be seen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._tables.zones import utc_offsets
from .._utils.arrays import Array

YEAR = 365.2425


class Calendar(NamedTuple):
    """How a column codes its dates, as in its entry of the schema."""

    origin: float
    ticks: float | None
    zone: str | None

    def days(self, cells: Array) -> Array:
        """Return the days since 1970 on the clocks of the zone that ``fit`` saw."""
        seconds = np.nan_to_num(cells) / (self.ticks or 1) + self.origin
        return (seconds + utc_offsets(seconds, self.zone)) / 86_400
