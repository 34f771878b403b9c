"""What a watch can find, and the chapter that explains each thing."""

import dataclasses

_CHAPTERS = {
    "spike": (11, "Edge of stability"),
    "diverging": (2, "Step size"),
    "nonfinite": (2, "Step size"),
    "still": (15, "Groups and learners"),
    "rounding": (12, "Memory and precision"),
    "epsilon": (6, "Adam"),
}


@dataclasses.dataclass(frozen=True, repr=False)
class Finding:
    """Something that a watch saw go wrong.

    `kind` is "spike", "diverging", "nonfinite", "still", "rounding" or "epsilon", and `step` is
    where it began. `layers` are those that it concerns, the most telling one first.
    """

    kind: str
    step: int
    layers: tuple[str, ...]
    message: str

    @property
    def layer(self) -> str | None:
        """The first of `layers`, or None if only the loss is concerned."""
        return self.layers[0] if self.layers else None

    @property
    def chapter(self) -> int:
        """The number of the book's chapter that explains it."""
        return _CHAPTERS[self.kind][0]

    def __repr__(self) -> str:
        others = f" and {len(self.layers) - 1} more" if len(self.layers) > 1 else ""
        place = f", {self.layer}{others}" if self.layers else ""
        title = _CHAPTERS[self.kind][1]
        return f"Step {self.step}{place}: {self.message} See chapter {self.chapter}, {title}."
