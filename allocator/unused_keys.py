"""Messages on settings that were given but cannot affect the result."""

from collections.abc import Mapping

from allocator.settings import Settings


def is_changed(settings: Settings, key: str) -> bool:
    """Return whether `key` differs from its default. A manifest states every key, so being stated is not enough."""
    field = type(settings).model_fields.get(key)
    return field is not None and getattr(settings, key) != field.get_default(call_default_factory=True)


def describe_unused(settings: Settings, reasons: Mapping[str, str], prefix: str = "") -> list[str]:
    """Return a sentence for each key of `reasons` that `settings` changes. `prefix` is the section, with its dot."""
    return [f"{prefix}{key} has no effect: {reason}." for key, reason in reasons.items() if is_changed(settings, key)]
