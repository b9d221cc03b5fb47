"""`nn.RNN`, `nn.LSTM` and `nn.GRU`, as loops over time. The input's share of every step is one product beforehand."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from translate.compiler.frontends.errors import Unsupported

State = tuple[Tensor, ...]  # the hidden state, and for an LSTM its cell's
Gates = Sequence[Tensor]
Range = Callable[[Any], Any]


def _elman(activation: Callable[[Tensor], Tensor]) -> Callable[[Gates, Gates, State], State]:
    return lambda given, recurrent, state: (activation(given[0] + recurrent[0]),)


def _lstm(given: Gates, recurrent: Gates, state: State) -> State:
    entering, keeping, candidate, leaving = map(torch.add, given, recurrent)
    cell = keeping.sigmoid() * state[1] + entering.sigmoid() * candidate.tanh()
    return leaving.sigmoid() * cell.tanh(), cell


def _gru(given: Gates, recurrent: Gates, state: State) -> State:
    resetting, keeping, candidate = zip(given, recurrent, strict=True)
    new = (candidate[0] + (resetting[0] + resetting[1]).sigmoid() * candidate[1]).tanh()
    return (new + (keeping[0] + keeping[1]).sigmoid() * (state[0] - new),)


_CELLS = {"RNN_TANH": _elman(torch.tanh), "RNN_RELU": _elman(torch.relu), "LSTM": _lstm, "GRU": _gru}
_GATES = {"LSTM": 4, "GRU": 3}


def forward(layer: Any, x: Any, initial: Any, steps: Range) -> tuple[Tensor, Any]:
    """`steps` is `range`, or what stands in for it."""
    if not isinstance(x, Tensor) or torch.is_autocast_enabled("cuda"):
        raise Unsupported("a recurrent layer is supported with a plain tensor as its input, and no autocast", "T102")
    torch._check(x.dim() in (2, 3))
    is_batched, is_lstm = x.dim() == 3, layer.mode == "LSTM"
    directions = ("", "_reverse") if layer.bidirectional else ("",)
    x = x.unsqueeze(1) if not is_batched else x.transpose(0, 1) if layer.batch_first else x
    states = _initial_states(layer, x, initial, is_batched, layer.num_layers * len(directions))
    finals: list[Any] = []
    for depth in range(layer.num_layers):
        if depth and layer.training:
            x = F.dropout(x, layer.dropout)
        outputs = []
        for direction in directions:
            output, final = _over_time(layer, f"l{depth}{direction}", x, states[len(finals)], steps)
            outputs.append(output)
            finals.append(final)
        x = torch.cat(outputs, -1) if len(outputs) > 1 else outputs[0]
    stacked = [torch.stack(each) if is_batched else torch.cat(each) for each in zip(*finals, strict=True)]
    x = x.squeeze(1) if not is_batched else x.transpose(0, 1) if layer.batch_first else x
    return x, tuple(stacked) if is_lstm else stacked[0]


def _initial_states(layer: Any, x: Tensor, given: Any, is_batched: bool, count: int) -> list[State]:
    rows, width = layer.weight_hh_l0.shape
    widths = [width, layer.weight_hr_l0.shape[1] if layer.proj_size else width][: 2 if layer.mode == "LSTM" else 1]
    torch._check(rows == _GATES.get(layer.mode, 1) * widths[-1])
    if given is None:
        return [tuple(x.new_zeros(x.shape[1], each) for each in widths)] * count
    parts = [each if is_batched else each.unsqueeze(1) for each in (given if layer.mode == "LSTM" else [given])]
    for part, width in zip(parts, widths, strict=True):
        for size, wanted in zip(part.shape, (count, x.shape[1], width), strict=True):
            torch._check(size == wanted)
    return [tuple(part[n] for part in parts) for n in range(count)]


def _over_time(layer: Any, suffix: str, x: Tensor, state: State, steps: Range) -> tuple[Tensor, State]:
    """One layer in one direction."""
    biases = [getattr(layer, f"bias_{kind}_{suffix}") if layer.bias else None for kind in ("ih", "hh")]
    weight = getattr(layer, f"weight_hh_{suffix}")
    projection = getattr(layer, f"weight_hr_{suffix}") if layer.proj_size else None
    inputs = F.linear(x, getattr(layer, f"weight_ih_{suffix}"), biases[0])
    is_reversed = suffix.endswith("_reverse")
    length = x.shape[0]
    widths = [state[-1].shape[-1]] * _GATES.get(layer.mode, 1)
    outputs = []
    for time in steps(length):
        given = inputs[length - 1 - time if is_reversed else time]
        # With a product for each gate, one kernel has all that a cell's element needs.
        gate_biases = [None] * len(widths) if biases[1] is None else biases[1].split(widths)
        recurrent = [F.linear(state[0], *pair) for pair in zip(weight.split(widths), gate_biases, strict=True)]
        state = _CELLS[layer.mode](given.split(widths, -1), recurrent, state)
        if projection is not None:
            state = F.linear(state[0], projection), state[1]
        outputs.append(state[0])
    stacked = torch.stack(outputs)
    return stacked.flip(0) if is_reversed else stacked, state
