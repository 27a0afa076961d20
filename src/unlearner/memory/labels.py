"""When two subjects, or two sources, are one. Either may be absent."""

from unlearner.core.names import folded_name, same_name


def folded(label: str | None) -> str | None:
    """Equal for all labels that are `same`, so that an index finds them."""
    return label and folded_name(label)


def same(one: str | None, other: str | None) -> bool:
    return one == other or bool(one and other and same_name(one, other))
