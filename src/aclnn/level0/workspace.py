"""The workspace that a card would ask for, by CANN's rule for placing intermediates."""

from dataclasses import dataclass


@dataclass(eq=False)
class Intermediate:
    """A kernel's result. `born` and `last_read` count launches."""

    size: int
    born: int
    last_read: int
    in_workspace: bool = True  # False once its kernel is told to write straight into an output


class Workspace:
    def __init__(self) -> None:
        self._launches = 0
        self._intermediates: list[Intermediate] = []

    def launch(self, *inputs: Intermediate | None) -> None:
        """Records a kernel. None stands for an input that is the caller's."""
        self._launches += 1
        for intermediate in filter(None, inputs):
            intermediate.last_read = self._launches

    def result(self, size: int) -> Intermediate:
        """Memory for the result of the latest kernel."""
        self._intermediates.append(Intermediate(size, self._launches, self._launches))
        return self._intermediates[-1]

    def total(self) -> int:
        """Each intermediate joins the newest slot that is free, whatever its size; a slot fits its largest tenant."""
        slots: list[list[Intermediate]] = []
        for intermediate in self._intermediates:
            if intermediate.in_workspace:
                free = [slot for slot in slots if slot[-1].last_read < intermediate.born]
                if free:
                    free[-1].append(intermediate)
                else:
                    slots.append([intermediate])
        return sum(_padded(max(tenant.size for tenant in slot)) for slot in slots)


def _padded(size: int) -> int:
    return -(-(size + 32) // 512) * 512
