"""Comparing what an earlier release stored with what this one makes of it."""

# Sentences that code writes. A release may reword them, but not lose them.
WORDING = ("ending.reason", "refusals.reason", "notices.text")


def differences(stored, now, path=""):
    """Where `now` lacks something that was stored. A later release may add keys."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return [found for key in stored for found in differences(stored[key], now.get(key), f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        return [found for pair in zip(stored, now, strict=True) for found in differences(*pair, path)]
    return [] if stored == now or (now and path.endswith(WORDING)) else [f"{path}: {stored!r} is now {now!r}"]
