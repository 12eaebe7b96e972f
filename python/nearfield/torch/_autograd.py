"""Gives gradient rules to PyTorch's autograd, for plain calls and for the registered ops."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import torch

from nearfield._call import Call
from nearfield._frameworks import framework_of
from nearfield._pairs import PairList
from nearfield._primitives.base import Arguments, LinearRule, Primitive, Rule
from nearfield._primitives.kinds import LIST
from nearfield._tracing import tracer_of

#: An argument, and the position in it if it is a tuple.
_Places: TypeAlias = list[tuple[str, int | None]]


class _Engine:
    xp = torch

    def apply(self, primitive: Primitive, arguments: Arguments) -> Any:
        if tracer := tracer_of(*arguments.values()):
            return tracer.call(primitive.name, arguments)
        if primitive.differentiable:
            return differentiate(primitive, arguments)
        return primitive.run(arguments)

    def moved(self, array: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
        return array.to(like.device)

    def widened(self, indices: torch.Tensor) -> torch.Tensor:
        return indices.long()

    def arange(self, count: int, like: torch.Tensor) -> torch.Tensor:
        return torch.arange(count, device=like.device)


_ENGINE = _Engine()


def differentiate(rule: Rule, arguments: Arguments) -> Any:
    """Run an op that may need its gradient. This spares a plain call the dispatcher."""
    return attach(rule, arguments, None)


def attach(rule: Rule, arguments: Arguments, result: torch.Tensor | None) -> Any:
    """Give its gradient to a result that is already there, or else to that of `rule.run`."""
    others, places, tensors = _separate(arguments)
    function = _function(rule, torch._C._are_functorch_transforms_active())
    return function.apply((others, places, result), *tensors)


def run(rule: Rule, arguments: Arguments) -> Any:
    result = rule.run(arguments)
    # PyTorch refuses changes in place to a result that is a view.
    return result.detach() if isinstance(result, torch.Tensor) and result._is_view() else result


def save(ctx: Any, rule: Rule, arguments: Arguments, result: Any, wanted: Collection[str]) -> None:
    """`wanted` names the arguments that require a gradient."""
    rule.refuse_gradients(wanted)
    kept = {name: _guarded(value) for name, value in rule.keep(arguments, result).items()}
    others, places, tensors = _separate(kept)
    ctx.kept = others, places, wanted
    ctx.save_for_backward(*tensors)
    if isinstance(rule, LinearRule):
        ctx.save_for_forward(*tensors)


def pull_back(ctx: Any, rule: Rule, gradients: Sequence[Any]) -> dict[str, torch.Tensor]:
    others, places, wanted = ctx.kept
    if not any(name in wanted for name in rule.differentiable):
        return {}
    kept = _join(others, places, ctx.saved_tensors)
    if isinstance(kept.get("neighbors"), tuple):
        kept["neighbors"] = LIST.restore(kept["neighbors"])
    return rule.backward(_ENGINE, kept, gradients[rule.smooth_result], wanted)


def _guarded(value: Any) -> Any:
    """What a backward pass can rely on: a tensor whose changes PyTorch notices, or else a copy."""
    if isinstance(value, torch.Tensor):
        return value.clone() if value.is_inference() else value
    if isinstance(value, PairList):
        value = LIST.parts(value)
    if type(value) in (tuple, list):
        return tuple(map(_guarded, value))
    if framework_of(value) is None:
        return value
    call = Call("backward", "an input", value)
    return call.copy(call.tensor("an input", value))


def _separate(values: Arguments) -> tuple[dict[str, Any], _Places, list[Any]]:
    """Takes the tensors out, also those in an index or in the parts of a neighbour list."""
    others = dict(values)
    places: _Places = []
    tensors = []
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            others[name] = None
            places.append((name, None))
            tensors.append(value)
        elif name == "index" or (name == "neighbors" and type(value) is tuple):
            items = list(value)
            for position, item in enumerate(value):
                if isinstance(item, torch.Tensor):
                    items[position] = None
                    places.append((name, position))
                    tensors.append(item)
            others[name] = tuple(items)
    return others, places, tensors


def _join(others: Arguments, places: _Places, tensors: Sequence[Any]) -> dict[str, Any]:
    values = dict(others)
    for (name, position), tensor in zip(places, tensors, strict=True):
        if position is None:
            values[name] = tensor
        else:
            values[name] = (*values[name][:position], tensor, *values[name][position + 1 :])
    return values


@functools.cache
def _function(rule: Rule, for_transforms: bool) -> Any:
    """`torch.func` needs a `setup_context`, with which every call inspects a signature."""

    def remember(ctx: Any, places: _Places, arguments: Arguments, result: Any) -> None:
        ctx.places = places
        needs = zip(places, ctx.needs_input_grad[1:], strict=True)
        save(ctx, rule, arguments, result, [name for (name, _), needed in needs if needed])

    def forward(ctx: Any, call: Any, *tensors: Any) -> Any:
        others, places, given = call
        arguments = _join(others, places, tensors)
        result = run(rule, arguments) if given is None else given
        remember(ctx, places, arguments, result)
        return result

    def forward_alone(call: Any, *tensors: Any) -> Any:
        others, places, given = call
        return run(rule, _join(others, places, tensors)) if given is None else given

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        others, places, _ = inputs[0]
        remember(ctx, places, _join(others, places, inputs[1:]), output)

    def backward(ctx: Any, *gradients: Any) -> Any:
        found = pull_back(ctx, rule, gradients)
        return None, *[found.get(name) for name, _ in ctx.places]

    def jvp(ctx: Any, *tangents: Any) -> Any:
        assert isinstance(rule, LinearRule)
        others, places, _ = ctx.kept
        return rule.forward(_ENGINE, _join(others, places, ctx.saved_tensors), tangents[1])

    methods: dict[str, Any] = {"forward": forward, "backward": backward}
    if for_transforms:
        methods |= {"forward": forward_alone, "setup_context": setup_context}
    if isinstance(rule, LinearRule):
        methods["jvp"] = jvp
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type(rule.name.title().replace("_", ""), (torch.autograd.Function,), members)
