"""Formats sizes, counts and durations for messages."""

MIB = 2**20
GIB = 2**30


def size_text(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_text(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
