"""How much one record may hold. The recorder cuts what passes a limit, visibly; an import refuses it."""

TEXT_CHARACTERS = 16_000_000
LINE_BYTES = 128 * 2**20
NESTING = 64
ITEMS = 1_000_000
# Three names must fit one PostgreSQL index entry, which holds 2,704 bytes.
NAME_BYTES = 800


def encodable(text: str) -> str:
    """With U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
