"""Counts and shares, as the report and the figures word them."""


def counted(number: int, noun: str, plural: str = "") -> str:
    """Put a number before its noun.

    >>> counted(1, "photo"), counted(1200, "photo"), counted(2, "patch", "patches")
    ('1 photo', '1,200 photos', '2 patches')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Give a percentage, with as many decimals as tell it from perfection.

    >>> [percent(share) for share in (0.5, 0.9996, 1)]
    ['50.0%', '99.96%', '100.0%']
    """
    decimals = next((n for n in range(1, 7) if round(100 * share, n) < 100), 1)
    return f"{share:.{decimals}%}"
