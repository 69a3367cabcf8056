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
_TIMES = {1e-3: ("ms", "msec", "millisec"), 1: ("s", "sec"), 60: ("min", "minute"), 3600: ("h", "hour")}
_SECONDS = {name: length for length, names in _TIMES.items() for name in names}
INCH = _MICRONS["inch"]


def microns_in(unit: str) -> float | None:
    """A unit's length in microns, or None for what is no known length, such as degrees."""
    return _MICRONS.get(unit.strip().lower().replace("metre", "meter"))


def seconds_in(unit: str) -> float | None:
    return _SECONDS.get(unit.strip().lower().removesuffix("onds").removesuffix("ond"))
