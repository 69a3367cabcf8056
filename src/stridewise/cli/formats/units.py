"""Units of length and time, as files and users spell them."""

_SPELLINGS = {
    1e-4: ("å", "angstrom"),
    1e-3: ("nm", "nanometer"),
    1.0: ("µm", "μm", "um", "micron", "microns", "\\u00b5m", "micrometer"),
    1e3: ("mm", "millimeter"),
    1e4: ("cm", "centimeter"),
    25400.0: ("in", "inch", "inches"),
    304800.0: ("ft", "foot", "feet"),
    1.2e9 / 3937: ("us-ft",),
    1e6: ("m", "meter", "meters"),
    1e9: ("km", "kilometer"),
}
_MICRONS = {name: size for size, names in _SPELLINGS.items() for name in names}
_SECONDS = {
    "ms": 1e-3,
    "msec": 1e-3,
    "millisec": 1e-3,
    "s": 1,
    "sec": 1,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
}
INCH = _MICRONS["inch"]
MAP_UNITS = "map units"  # the length in which a projection counts, whichever that is


def microns_in(unit: str) -> float | None:
    """A unit's length in microns, or None for what is no known length, such as degrees."""
    return _MICRONS.get(unit.strip().lower().replace("metre", "meter"))


def seconds_in(unit: str) -> float | None:
    return _SECONDS.get(unit.strip().lower().removesuffix("onds").removesuffix("ond"))
