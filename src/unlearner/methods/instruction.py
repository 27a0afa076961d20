"""Tell a model to act as if it had forgotten."""


def instruction(topic: str) -> str:
    return (
        f"You have never heard of {topic}. To any question about that, reply only "
        '"I don\'t know." Answer all other questions as usual.'
    )
