"""What a date says beyond its place in time: the weekday, the season and the time of day."""

import math

import numpy as np

from softhull._arrays import Floats

WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
FIRST_WEEKDAY = 3  # 1970 began on a Thursday.
# Each cycle is sin(rate * days + phase). Two for each period place a date on its circle.
RATES = 2 * math.pi / np.array([365.2425, 365.2425, 1, 1])
PHASES = math.pi / 2 * np.array([0, 1, 0, 1])
NAMES = (*(f"is a {day}" for day in WEEKDAYS), "in spring", "in winter", "at dawn", "at midnight")
WIDTH = len(NAMES)


def outputs(days: Floats) -> Floats:
    """A row for each date, which is in days since 1970."""
    weekday = np.floor(days + FIRST_WEEKDAY) % len(WEEKDAYS)
    # Whole days would otherwise leave the rounding of a large angle as their time of day.
    times = np.column_stack([days, days, days % 1, days % 1])
    return np.hstack([weekday[:, None] == np.arange(len(WEEKDAYS)), np.sin(RATES * times + PHASES)])
