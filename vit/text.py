"""File names and labels come from outside. Wherever they are shown, they stay text."""


def plain(text: str) -> str:
    """With control characters spelled out, so that a terminal shows them instead of obeying them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def caption(text: str) -> str:
    """Short enough for a plot, and with no $ that matplotlib would take for a formula."""
    text = plain(text)
    return (text if len(text) <= 22 else f"{text[:10]}…{text[-11:]}").replace("$", r"\$")
