"""One pass of a network as a list of torch's own operations, so that it can be cut where no module ends."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from elsewise.nets.freezing import uncompiled

# An operation, the shape of a row of its result, and how often that pair came. It finds a step again in another pass.
Mark = tuple[Any, tuple[int, ...], int]
MATRIX_PRODUCTS = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv"})


class Slot(NamedTuple):
    """One result of one step."""

    step: int
    part: int = 0


@dataclass(frozen=True, eq=False)
class Step:
    """An operation on values that depend on the inputs. Those stand as slots, and weights as themselves."""

    number: int
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    reads: tuple[Slot, ...]
    shapes: tuple[tuple[int, ...], ...]
    mark: Mark
    work: int  # Multiplications, roughly.
    repeatable: bool  # Not if it reads memory that was overwritten through another view.

    @property
    def name(self) -> str:
        """The operation's name, whether or not it works in place."""
        return self.op.overloadpacket.__name__.removesuffix("_")

    @property
    def slots(self) -> list[Slot]:
        return [Slot(self.number, part) for part in range(len(self.shapes))]


@dataclass
class Tape:
    steps: list[Step] = field(default_factory=list)
    values: dict[Slot, Tensor] = field(default_factory=dict)


def downstream(steps: Iterable[Step], starts: Iterable[Slot]) -> set[Slot]:
    """Return `starts`, and all that is computed from them."""
    reached = set(starts)
    for step in steps:
        if not reached.isdisjoint(step.reads):
            reached.update(step.slots)
    return reached


def upstream(steps: list[Step], ends: Iterable[Slot], stops: Iterable[Slot] = ()) -> list[Step]:
    """Return the steps that compute `ends`, in order, going no further back than `stops`."""
    known, needed, found = set(stops), set(ends), []
    for step in reversed(steps):
        if any(slot in needed and slot not in known for slot in step.slots):
            found.append(step)
            needed.update(step.reads)
    return found[::-1]


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Return an operation's arguments, with `change` applied to those of one kind."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        return {name: mapped(each, kind, change) for name, each in value.items()}
    return type(value)(mapped(each, kind, change) for each in value) if type(value) in (list, tuple) else value


def results_of(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result) if isinstance(result, tuple | list) else []


def works_in_place(op: Any) -> bool:
    return op.overloadpacket.__name__.endswith("_")


class Marking(TorchDispatchMode):
    """Sees every operation of a pass, in modules, in functional code and in TorchScript."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: Counter[Any] = Counter()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would load its compiler, which takes seconds. `unfused` keeps it away.

    def mark(self, op: Any, results: list[Tensor]) -> Mark:
        kind = op, tuple(getattr(results[0], "shape", ()))[1:] if results else ()
        self._seen[kind] += 1
        return *kind, self._seen[kind]


class Recorder(Marking):
    """Writes the tape of all that depends on `inputs`. A step must copy each input first, to give it a slot."""

    def __init__(self, inputs: Iterable[Tensor]) -> None:
        super().__init__()
        self.tape = Tape()
        self._inputs = {_place(each) for each in inputs}
        self._slots: dict[tuple[Any, ...], Slot] = {}
        self._sharing: dict[int, list[Slot]] = {}  # By the address of their memory.
        self._last_writer: dict[int, Slot] = {}
        self._alive: list[Tensor] = []  # So that no address is used twice.

    def slot_of(self, value: Tensor) -> Slot | None:
        return self._slots.get(_place(value))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, given = kwargs or {}, list[Tensor]()
        mapped((args, kwargs), Tensor, given.append)
        places = [_place(each) for each in given]
        if not any(place in self._slots or place in self._inputs or place[0] in self._last_writer for place in places):
            result = op(*args, **kwargs)
            self.mark(op, results_of(result))
            return result
        reads = [self._slots[place] for place in places if place in self._slots]
        writers = [(self._last_writer.get(place[0]), self._slots.get(place)) for place in places]
        unseen = [writer for writer, slot in writers if writer and (slot is None or slot < writer)]
        written = args[0] if works_in_place(op) else kwargs.get("out")
        stored = mapped(
            (args, kwargs), Tensor, lambda x: self.slot_of(x) or (x.clone() if x is written else x.detach())
        )
        if isinstance(written, Tensor):
            for slot in self._sharing.pop(_place(written)[0], []):
                self.tape.values[slot] = self.tape.values[slot].clone()
        results = results_of(result := op(*args, **kwargs))
        step = Step(
            len(self.tape.steps), op, *stored, (*reads, *unseen), tuple(getattr(r, "shape", ()) for r in results),
            self.mark(op, results), _work(op, given, results), not unseen and "out" not in kwargs,
        )  # type: ignore[call-arg]  # fmt: skip
        self._keep(step, results, written is not None)
        return result

    def _keep(self, step: Step, results: list[Tensor], overwrites: bool) -> None:
        self.tape.steps.append(step)
        for slot, value in zip(step.slots, results):
            if isinstance(value, Tensor) and value.numel():
                place = _place(value)
                self._slots[place], self.tape.values[slot] = slot, value.detach()
                self._sharing.setdefault(place[0], []).append(slot)
                self._alive.append(value)
                if overwrites:
                    self._last_writer[place[0]] = slot


@contextmanager
def unfused() -> Iterator[None]:
    """Make attention and compiled networks run their operations one by one, where we can see them."""
    with ExitStack() as undo:
        undo.enter_context(sdpa_kernel(SDPBackend.MATH))
        undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        undo.enter_context(uncompiled())
        yield


def _place(value: Tensor) -> tuple[Any, ...]:
    """Two tensors with the same place are the same values, whichever objects stand for them."""
    if value.layout != torch.strided:
        return (id(value),)
    return value.untyped_storage().data_ptr(), value.storage_offset(), value.shape, value.stride(), value.dtype


def _work(op: Any, given: list[Tensor], results: list[Tensor]) -> int:
    name = op.overloadpacket.__name__
    if op.is_view or not results or not isinstance(results[0], Tensor):
        return 0
    if name in MATRIX_PRODUCTS:
        return results[0].numel() * given[-2].shape[-1]
    if "convolution" in name:
        return results[0].numel() * given[1][0].numel()
    return 16 * max(each.numel() for each in (given[0], results[0]))  # Bound by memory, so each value costs more.
