"""The processes that share one fit, and what they tell one another. A process on its own is a team of one.

Every process must make the same calls in the same order. Each call starts with a meeting in torch's key-value
store, where a process that has failed leaves word, so that the others stop too and do not wait for it.
"""

import atexit
import os
import pickle
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from elsewise.core.errors import InputError, brief, explained
from elsewise.nets.devices import CPU, choose_device

Value = TypeVar("Value")
LONGEST_WAIT = timedelta(hours=2)
MOST_STORED_BYTES = 2**20  # The store is for short messages. Longer ones go the way of the gradients.


class Team:
    """Process `rank` of `size`. The first leads: it alone prints and writes, and its clock counts."""

    def __init__(self, rank: int = 0, size: int = 1, device: torch.device = CPU, store: Any = None) -> None:
        self.rank, self.size, self.device = rank, size, device
        self._store, self._meetings = store, 0

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def part(self, count: int) -> slice:
        """Return this process's run of `count` things. It is empty for some if there are fewer than processes."""
        return slice(-(-count * self.rank // self.size), -(-count * (self.rank + 1) // self.size))

    def share(self, rows: Any) -> Any:
        """Return this process's run of `rows`. The runs follow one another in the order of the ranks."""
        return rows[self.part(len(rows))]

    def agreed(self, value: Value) -> Value:
        """Return the leader's `value`. Tensors in it must be on the CPU."""
        leaders = self.everyones(value if self.leads else None)[0]
        return value if self.leads else leaders

    def led(self, work: Callable[[], Value]) -> Value:
        """Have the leader alone do `work`, and return its result to all."""
        return self.agreed(work() if self.leads else None)  # type: ignore[return-value]

    def everyones(self, value: Any) -> list[Any]:
        """Return each process's `value`, in the order of their ranks."""
        if self.size == 1:
            return [value]
        message: Any = pickle.dumps(value)
        messages = self._meet(message if len(message) <= MOST_STORED_BYTES else None)
        if None in messages:
            dist.all_gather_object(messages, message)
        return [pickle.loads(message) for message in messages]

    def summed(self, values: Tensor) -> Tensor:
        """Return the sum of `values` over the processes. Gradients flow back to all of them."""
        self.wait()
        return values if self.size == 1 else _Sum.apply(values)

    def wait(self) -> None:
        """Wait for the others, and raise an error if one has failed."""
        if self.size > 1:
            self._meet(None)

    def _meet(self, message: bytes | None) -> list[Any]:
        self._leave(message)
        keys = [f"{self._meetings}/{rank}" for rank in range(self.size)]
        self._store.wait(keys, LONGEST_WAIT)
        messages = [pickle.loads(stored) for stored in self._store.multi_get(keys)]
        # All have come to this meeting, so all have read what was left at the one before.
        self._store.delete_key(f"{self._meetings - 1}/{self.rank}")
        self._meetings += 1
        if failure := next((message for message in messages if isinstance(message, BaseException)), None):
            raise failure
        return messages

    def _leave(self, message: bytes | BaseException | None) -> None:
        self._store.set(f"{self._meetings}/{self.rank}", pickle.dumps(message))

    def _give_up(self, error: BaseException) -> None:
        word: BaseException = RuntimeError(f"Process {self.rank} of this fit failed ({brief(error)}).")
        if isinstance(error, InputError):
            word = InputError(f"In process {self.rank}: {error}")
        elif not isinstance(error, Exception):
            word = KeyboardInterrupt()
        with suppress(RuntimeError):  # The store may have gone with the process that failed first.
            self._leave(word)


ALONE = Team()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.apply(gradients[0])


@contextmanager
def joined_team(wanted: str | torch.device | None, together: bool = True) -> Iterator[Team]:
    """Yield the team of the user's own process group, or of torchrun's processes, or else a team of one."""
    own_group = dist.is_available() and dist.is_initialized()
    launched = int(os.environ.get("WORLD_SIZE", "1")) if "TORCHELASTIC_RUN_ID" in os.environ else 1
    if not together or (dist.get_world_size() if own_group else launched) == 1:
        yield ALONE
        return
    device = _device_of_this_process(wanted)
    with ExitStack() as undo:
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))
        if not own_group:
            with explained("The processes of this fit cannot reach one another", "Check the options of torchrun."):
                dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
            # Kept for later fits, since a second group would find the first one's addresses in torchrun's store.
            atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
        if device == CPU and dist.get_backend() == "nccl":
            raise InputError("The process group uses nccl, which serves only GPUs. Use gloo for a fit on the CPU.")
        name = [f"elsewise/{secrets.token_hex(8)}"]
        dist.broadcast_object_list(name)
        store = dist.PrefixStore(name[0], dist.group.WORLD.get_group_store())  # type: ignore[union-attr]
        team = Team(dist.get_rank(), dist.get_world_size(), device, store)
        try:
            yield team
            team.wait()
        except BaseException as error:
            team._give_up(error)
            raise
        dist.all_reduce(torch.zeros(1, device=device))  # The store may live in a process that is about to end.


def _device_of_this_process(wanted: str | torch.device | None) -> torch.device:
    if wanted is None:
        wanted = "cuda" if torch.cuda.is_available() else "cpu"
    if str(wanted) == "cuda" and (gpus := torch.cuda.device_count()) and "LOCAL_RANK" in os.environ:
        if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", "1"))) > gpus:
            raise InputError(
                f"{processes} processes were started on a machine whose GPUs number {gpus}. "
                "Start one for each GPU (--nproc-per-node gpu), or choose the device cpu."
            )
        wanted = f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}"  # A scheduler may show each process only its own.
    return choose_device(wanted, CPU)
