"""What a cycle did, for the log and for `status`."""

import msgspec

FROM_NOTHING = "from nothing"


class CycleSummary(msgspec.Struct):
    kind: str = "catch-up"
    time: float = 0.0
    version: int | None = None
    files: int = 0
    tokens: int = 0
    """Tokens added, less those subtracted."""
    expired_tokens: int = 0
    cells_trained: int = 0
    cost: float | None = None
    seconds: dict[str, float] = {}
    """By stage. They add up to the cycle."""

    def note_training(self, cells: int, cost: float) -> None:
        """Record the cost: the last epoch's for training from nothing, and otherwise the mean."""
        if cells:
            self.cells_trained += cells
            share = 1 if self.kind == FROM_NOTHING else cells / self.cells_trained
            self.cost = share * cost + (1 - share) * (self.cost or 0)

    def for_manifest(self) -> dict[str, object]:
        return {"kind": self.kind, "cells": self.cells_trained, "cost": self.cost}

    def describe(self) -> str:
        stages = " ".join(f"{stage}={seconds:.2f}s" for stage, seconds in self.seconds.items())
        cost = "none" if self.cost is None else f"{self.cost:.4f}"
        expired = f" expired={self.expired_tokens}" if self.expired_tokens else ""
        return (
            f"cycle ({self.kind}): version={self.version or 'none'} files={self.files} "
            f"tokens={self.tokens:+}{expired} cells={self.cells_trained} cost={cost} "
            f"total={sum(self.seconds.values()):.2f}s {stages}"
        )
