"""Units of measure, so that 4250 cents supports 42.50 and not 4.25."""

from dataclasses import dataclass

from tripup.grading.checks.grounding.words import words

MINUTES_A_DAY = 1440
CURRENCY_SIGNS = "$€£¥₹₩円元원"


@dataclass(frozen=True)
class Unit:
    """A unit of some measure, such as money, time or length."""

    measure: str
    sizes: tuple[float, ...]  # in the measure's base unit; a kilobyte has two


_TABLE: dict[str, dict[str, tuple[float, ...]]] = {
    "money": {
        f"{' '.join(CURRENCY_SIGNS)} usd eur gbp jpy chf cad aud inr sek dollar euro buck yen": (1,),
        "¢ cent pence minor": (0.01,),
    },
    "share": {"% percent pct percentage": (0.01,), "bps": (0.0001,)},
    "time": {
        "ms millisecond millis": (0.001,),
        "s sec second 秒": (1,),
        "min minute 分 분": (60,),
        "h hr hour 時間 小时 시간": (3600,),
        "d day night": (86_400,),
        "week wk": (604_800,),
        "month mo": (2_592_000, 2_629_800),
        "year yr": (31_536_000, 31_557_600, 31_104_000),
    },
    "data": {
        "byte": (1,),
        "kb kib kilobyte": (1e3, 2**10),
        "mb mib megabyte": (1e6, 2**20, 1_024_000),
        "gb gib gigabyte": (1e9, 2**30),
        "tb tib terabyte": (1e12, 2**40),
    },
    "length": {
        "mm": (0.001,),
        "cm": (0.01,),
        "m meter metre": (1,),
        "km kilometer kilometre": (1000,),
        "inch inche": (0.0254,),
        "ft feet foot": (0.3048,),
        "mi mile": (1609.344,),
    },
    "mass": {
        "mcg": (1e-6,),
        "mg": (0.001,),
        "g gram": (1,),
        "kg kilo kilogram": (1000,),
        "oz ounce": (28.3495,),
        "lb pound": (453.592,),
        "tonne ton": (1e6, 907_185),
    },
    "volume": {"ml": (0.001,), "l liter litre": (1,), "gal gallon": (3.78541, 4.54609)},
    "speed": {"km/h kph kmh": (1,), "mph": (1.609344,), "m/s mps": (3.6,), "knot kt": (1.852,)},
    "bandwidth": {"kbps": (1e3,), "mbps": (1e6,), "gbps": (1e9,)},
    "energy": {"wh": (1,), "kwh": (1e3,), "mwh": (1e6,)},
    "ratio": {"x times fold": (1,)},
    "power": {"w watt": (1,), "kw": (1e3,)},
    "temperature": {"° degree": (1, 5 / 9), "°c celsius": (1,), "°f fahrenheit": (5 / 9,)},
}
UNITS = {
    name: Unit(measure, sizes)
    for measure, units in _TABLE.items()
    for names, sizes in units.items()
    for name in names.split()
}
_MONEY_FIELDS = frozenset({"price", "amount", "cost", "fee", "balance", "fare", "subtotal", "salary", "premium"})


def unit_of(word: str) -> Unit | None:
    """Returns the unit that a word or a sign names, in the singular or the plural."""
    word = word.lower().replace(" ", "")
    if word not in UNITS and len(word) > 2:
        word = word.removesuffix("s")
    return UNITS.get(word)


def unit_of_field(name: str) -> Unit | None:
    """Returns the unit that a field's name gives: `price_cents`, `durationMs`, `days_left`."""
    parts = words(name)
    if parts[1:] and parts[-1] == "min" and parts[0] in ("break", "duration", "delay", "wait", "eta", "drive", "walk"):
        return UNITS["min"]
    if parts[1:] and parts[-1] in ("c", "f"):
        return UNITS[f"°{parts[-1]}"]
    if "per" in parts:
        parts = parts[: parts.index("per")]
    named = (unit_of(part) for part in reversed(parts) if part not in ("min", "year", "month", "day", "night", "week"))
    return next(filter(None, named), None)


def is_money_field(name: str) -> bool:
    """Returns whether a field's name says that it holds an amount of money."""
    return bool(_MONEY_FIELDS.intersection(words(name)))


def conversions(number: float, source: Unit | None, wanted: Unit | None) -> list[float]:
    """Returns what a number may become when it is stated in the wanted unit. A unit of None is unknown."""
    if wanted is None:
        if source == UNITS["cent"]:
            return [number, number / 100]
        return [number]
    if wanted.measure == "temperature":
        return _temperatures(number, source, wanted)
    if source is None:
        return [number, *_guessed_conversions(number, wanted)]
    if source.measure == wanted.measure:
        return [number * have / want for have in source.sizes for want in wanted.sizes]
    if wanted == UNITS["m"] and source.measure == "time":  # "5m" is minutes too
        return conversions(number, source, UNITS["min"])
    if {source, wanted} & {UNITS["lb"], UNITS["m"]}:  # "pounds" and "m" each name two things
        return [number]
    return []


def _guessed_conversions(number: float, wanted: Unit) -> list[float]:
    """Converts a bare number from the units that such numbers are often in."""
    if wanted == UNITS["cent"]:
        return [number * 100] if number < 10 else []
    if wanted.measure == "money" and number >= 100 and not number % 1:  # a bare whole number may be cents
        return [number / 100]
    if wanted.measure == "share" and number <= 2:
        return [number * 100]
    bases = {"time": (1, 0.001, 60), "data": (1,), "length": (1,), "mass": (1,)}.get(wanted.measure, ())
    return [number * base / size for base in bases for size in wanted.sizes if number * base >= size]


def _temperatures(number: float, source: Unit | None, wanted: Unit) -> list[float]:
    """Converts between the scales of temperature. Numbers are compared without their signs."""
    known = source is not None and source.measure == "temperature" and len(source.sizes) == len(wanted.sizes) == 1
    if known and source == wanted:
        return [number]
    converted = [abs(t) for n in (number, -number) for t in (n * 1.8 + 32, (n - 32) / 1.8, n - 273.15)]
    if known:
        return converted
    return [number, *converted]
