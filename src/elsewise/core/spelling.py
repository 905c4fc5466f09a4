"""The one rule for when two names are the same."""

from unicodedata import normalize


def spelling_key(name: object) -> str:
    """Return what two spellings of one name share, whatever their letter case, spaces and underscores."""
    return " ".join(normalize("NFKC", str(name)).replace("_", " ").casefold().split())
