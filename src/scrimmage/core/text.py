"""Files as text, however an editor saved them."""

import re


def text_of(data: bytes) -> str:
    """From UTF-8, UTF-16 with its mark, or Windows-1252. Each line ends in a line feed."""
    from bs4.dammit import UnicodeDammit  # which a run from a built-in recipe does without

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return re.sub(r"\r+\n?", lambda found: "\n" * (found[0][-1] == "\n" or len(found[0])), text).removesuffix("\x1a")
