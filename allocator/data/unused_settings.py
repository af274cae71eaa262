"""Notes on the keys of `[series]` and `[assets]` that can have no effect."""

from collections.abc import Sequence

from allocator.data.settings import MarketSettings, SeriesSettings
from allocator.errors import format_key, listing

# By key of `[series]`: the uses of a column on which it has an effect. "quote" is any series that values an asset.
_EFFECTIVE_ROLES = {
    "unit": {"rate", "returns"},
    "discount_days": {"rate"},
    "compounding_days": {"rate"},
    "day_count": {"rate"},
    "missing_returns": {"returns"},
    "jumps": {"price"},
    "currency": {"quote"},
}


def describe_unused_settings(settings: MarketSettings, uses: Sequence[tuple[str, str, str]]) -> list[str]:
    """Return a note that names each stated key without effect. `uses` are (key, column, role)."""
    roles: dict[str, set[str]] = {}
    for _, name, role in uses:
        roles.setdefault(name, set()).add(role)
    for asset in settings.assets.values():
        roles[asset.column].add("quote")
        for name in filter(None, [asset.instrument, asset.close, *asset.equivalents]):  # which orders read
            roles.setdefault(name, set()).update(("price", "quote"))

    keys: list[tuple[str, ...]] = []
    for name, stated in settings.series.items():
        if name not in roles and not stated.formula:
            keys.append(("series", name))
            continue
        keys += [
            ("series", name, key)
            for key, effective_roles in _EFFECTIVE_ROLES.items()
            if getattr(stated, key) != SeriesSettings.model_fields[key].default and not effective_roles & roles[name]
        ]
    keys += [
        ("assets", name, "coupons")
        for name, asset in settings.assets.items()
        if asset.coupons != 2 and not asset.yield_
    ]
    if not keys:
        return []
    return [f"Keys without effect on the series and assets that are used: {listing(format_key(*key) for key in keys)}."]
