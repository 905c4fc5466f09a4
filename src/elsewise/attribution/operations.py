"""The operations that a network runs, sorted by what a backward rule may assume of them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

from torch import Tensor


class Kind(Enum):
    LINEAR = auto()  # In the image; a bias is allowed.
    RELU = auto()
    LEAKY = auto()  # Two straight pieces that meet at zero.
    CLIP = auto()
    MAXIMUM = auto()
    TANH = auto()
    SIGMOID = auto()
    CURVE = auto()  # Any other function of one value at a time.
    PRODUCT = auto()  # Of two things that both depend on the image.
    NORM = auto()
    OTHER = auto()


KINKS = frozenset({Kind.RELU, Kind.LEAKY, Kind.CLIP, Kind.MAXIMUM})
PIECEWISE_LINEAR = KINKS | {Kind.LINEAR}
CURVES = frozenset({Kind.TANH, Kind.SIGMOID, Kind.CURVE})


def _names(text: str) -> frozenset[str]:
    return frozenset(name.replace("#", axes) for name in text.split() for axes in "123")


# These read nothing but the shape and type of their arguments; and those, of all but the first.
SHAPE_ONLY = _names(
    "size dim shape ndim dtype device numel len stride is_contiguous is_floating_point requires_grad is_nested "
    "zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty new_tensor"
)
SHAPED_BY_OTHERS = _names("to type_as view_as reshape_as expand_as")
CONVOLUTIONS = _names("conv#d conv_transpose#d")

_SUMS = SHAPED_BY_OTHERS | _names(
    "add iadd radd sub isub rsub subtract neg negative positive sum mean cumsum cat concat concatenate stack "
    "hstack vstack view reshape flatten unflatten ravel squeeze unsqueeze permute transpose swapaxes swapdims t T "
    "mT movedim moveaxis contiguous clone copy expand broadcast_to repeat repeat_interleave tile flip roll rot90 "
    "getitem setitem select narrow index_select gather chunk split split_with_sizes tensor_split unbind unfold fold "
    "pad pixel_shuffle pixel_unshuffle channel_shuffle interpolate avg_pool#d adaptive_avg_pool#d where masked_fill "
    "dropout dropout#d alpha_dropout feature_alpha_dropout float double half bfloat16 type cpu cuda"
)
_PRODUCTS = CONVOLUTIONS | _names("mul imul rmul multiply matmul rmatmul mm bmm mv addmm addcmul linear einsum")
_NORMS = _names("layer_norm group_norm instance_norm rms_norm local_response_norm normalize")
# What an operation is if its first argument alone depends on the image.
_OF_FIRST = {
    name: kind
    for kind, names in {
        Kind.LINEAR: "div idiv itruediv truediv divide true_divide batch_norm",
        Kind.RELU: "relu",
        Kind.LEAKY: "leaky_relu prelu abs",
        Kind.CLIP: "relu6 hardtanh clamp clip clamp_min clamp_max maximum minimum",
        Kind.MAXIMUM: "max_pool#d adaptive_max_pool#d amax max",
        Kind.TANH: "tanh",
        Kind.SIGMOID: "sigmoid hardsigmoid",
        Kind.CURVE: "elu selu celu gelu silu mish hardswish softplus softsign log_sigmoid "
        "exp erf sin cos log log1p pow square",
    }.items()
    for name in _names(names)
}


@dataclass(frozen=True, slots=True)
class Call:
    """One call of a torch function. Its name is the same for a function, a method and their in-place forms."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    in_place: bool

    @classmethod
    def of(cls, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call":
        if not args and "input" in kwargs:
            kwargs = dict(kwargs)
            args = (kwargs.pop("input"),)
        name, in_place = spelling(function)
        return cls(name, function, args, kwargs, in_place or bool(kwargs.get("inplace")))

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def on(self, other: Tensor) -> Any:
        """Return the result for another first argument, which is left as it is."""
        return self.function(other.clone() if self.in_place else other, *self.args[1:], **self.kwargs)

    def argument(self, place: int, name: str, default: Any = None) -> Any:
        return self.args[place] if place < len(self.args) else self.kwargs.get(name, default)

    @property
    def tensors(self) -> list[Tensor]:
        """The arguments whose values the result may depend on."""
        given = self.args[:1] if self.name in SHAPED_BY_OTHERS else (*self.args, *self.kwargs.values())
        return [tensor for argument in given for tensor in tensors_in(argument)]

    def kind(self, varying: list[Tensor]) -> Kind:
        """Say what this is, given those of its arguments that depend on the image."""
        if self.name in _SUMS:
            return Kind.LINEAR
        if self.name in _PRODUCTS:
            return Kind.LINEAR if len(varying) == 1 else Kind.PRODUCT
        if self.name in _NORMS:
            return Kind.NORM
        if len(varying) > 1 or not self.args or varying[0] is not self.args[0] or self.kwargs.get("rounding_mode"):
            return Kind.OTHER
        if self.name in ("max", "amax") and not isinstance(self.argument(1, "dim"), int | tuple | list):
            return Kind.OTHER
        kind = _OF_FIRST.get(self.name, Kind.OTHER)
        # A rule for one value at a time needs a result that is shaped like its argument.
        spreads = kind in (Kind.CLIP, Kind.CURVE) and any(other.numel() > 1 for other in self.tensors[1:])
        return Kind.OTHER if spreads else kind


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [part for part in value if isinstance(part, Tensor)] if isinstance(value, tuple | list) else []


def spelling(function: Any) -> tuple[str, bool]:
    """Return a function's plain name, and whether that alone says that it works in place."""
    name = getattr(function, "__name__", "an unnamed function")
    return _plain(getattr(function.__self__, "__name__", name) if name == "__get__" else name)


@cache
def _plain(name: str) -> tuple[str, bool]:
    name = name.partition(".")[0]  # An exported network calls relu_.default and add.Tensor.
    updates = ("__iadd__", "__isub__", "__imul__", "__idiv__", "__itruediv__", "__ipow__", "__setitem__")
    return name.strip("_"), name in updates or (name.endswith("_") and not name.endswith("__"))
