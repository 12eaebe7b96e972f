"""Gives gradient rules to PyTorch's autograd: for plain calls, registered ops and `torch.func`."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

from nearfield._runtime import plugins
from nearfield._runtime.arrays import framework_of
from nearfield._runtime.call import Call
from nearfield._runtime.kinds import Layout
from nearfield._runtime.op import Arguments, Gradients, Names, Op

#: An argument, and the position in it if it is a tuple.
_Places: TypeAlias = list[tuple[str, int | None]]


_SCALARS = frozenset({type(None), bool, int, float, str, torch.Size})


def differentiate(op: Op[Any], arguments: Arguments, call: Call, wanted: list[str]) -> Any:
    """Run an op whose wanted arguments need a gradient. This spares a plain call the dispatcher."""
    return _function(op, False).apply(
        (arguments, call, wanted), *[arguments[name] for name in wanted]
    )


def transform(op: Op[Any], arguments: Arguments) -> Any:
    """Run an op under `torch.func`, which has to unwrap every tensor."""
    others, places, tensors = _separate(arguments)
    return _function(op, True).apply((others, places), *tensors)


def run(op: Op[Any], arguments: dict[str, Any], call: Call | None = None) -> tuple[Any, ...]:
    results = op.run(call or op.begin(arguments), arguments)
    # PyTorch refuses changes in place to a result that is a view.
    return tuple(
        [x if x is None or not x._is_view() else x.detach() for x in results if type(x) is not int]
    )


def save(
    ctx: Any, op: Op[Any], arguments: Arguments, results: Sequence[Any], wanted: Names
) -> None:
    """`wanted` names the arguments that require a gradient."""
    kept = op.keep(arguments, results) if op.differentiable else {}
    others, places, tensors = _separate(kept, guard=True)
    ctx.kept = others, places, wanted
    ctx.save_for_backward(*tensors)
    if op.is_linear:
        ctx.save_for_forward(*tensors)


def pull_back(ctx: Any, op: Op[Any], gradients: Sequence[Any]) -> Gradients:
    others, places, wanted = ctx.kept
    if all(x is None for x in gradients) or not any(name in wanted for name in op.differentiable):
        return {}
    # The function that `torch.func.vjp` returns runs after the transformation has ended.
    tensors = list(map(torch._C._functorch.unwrap_if_dead, ctx.saved_tensors))
    return op.backward(
        plugins.torch, _join(others, places, tensors), gradients[op.smooth_result], wanted
    )


def _copied(value: Any) -> Any:
    """Of what a backward pass cannot rely on, since PyTorch would not notice a change."""
    if type(value) is list:
        return value.copy()
    if framework_of(value) is None:
        return value
    call = Call("backward", "an input", value)
    return call.copy(call.tensor("an input", value))


def _like(value: Any, items: list[Any]) -> Any:
    return Layout(*items) if isinstance(value, Layout) else tuple(items)


def _separate(
    values: Arguments, *, guard: bool = False
) -> tuple[dict[str, Any], _Places, list[Any]]:
    """Takes the tensors out, also those in an index or a neighbour list."""
    others = dict(values)
    places: _Places = []
    tensors = []

    def take(value: Any, name: str, position: int | None) -> Any:
        if not isinstance(value, torch.Tensor):
            return _copied(value) if guard else value
        places.append((name, position))
        tensors.append(value.clone() if guard and value.is_inference() else value)
        return None

    for name, value in values.items():
        if (kind := type(value)) in _SCALARS:
            continue
        if kind is tuple or kind is Layout:
            items = [x if type(x) in _SCALARS else take(x, name, at) for at, x in enumerate(value)]
            others[name] = _like(value, items)
        else:
            others[name] = take(value, name, None)
    return others, places, tensors


def _join(others: Arguments, places: _Places, tensors: Sequence[Any]) -> dict[str, Any]:
    values = dict(others)
    for (name, at), tensor in zip(places, tensors, strict=True):
        value = values[name]
        values[name] = (
            tensor if at is None else _like(value, [*value[:at], tensor, *value[at + 1 :]])
        )
    return values


def _map(
    op: Op[Any], count: int, axes: Sequence[int | None], fixed: Any, tensors: Sequence[Any]
) -> Any:
    """The results for each item of a batch, stacked."""
    apply = _function(op, True).apply
    stacks = [
        x if axis is None else x.movedim(axis, 0) for x, axis in zip(tensors, axes, strict=True)
    ]
    if count == 0:
        raise ValueError(f"{op.label}: vmap needs a batch of at least one item")

    def item(at: int) -> list[Any]:
        return [x if axis is None else x[at] for x, axis in zip(stacks, axes, strict=True)]

    if None not in axes and op.maps_to_dense_batch(
        op.flatten(plugins.torch, _join(fixed[0], fixed[1], item(0)))
    ):
        return apply(fixed, *stacks)
    columns = list(zip(*[apply(fixed, *item(at)) for at in range(count)], strict=True))
    if any(x is not None and x.shape != column[0].shape for column in columns for x in column):
        raise ValueError(
            f"{op.label}: under vmap the results of all items need one shape; give a capacity"
        )
    return tuple([None if column[0] is None else torch.stack(column) for column in columns])


@functools.cache
def _function(op: Op[Any], for_transforms: bool) -> Any:
    """`torch.func` needs a `setup_context`, with which every call inspects a signature."""

    def remember(ctx: Any, arguments: Arguments, results: Any, wanted: Names) -> None:
        save(ctx, op, arguments, results, wanted)
        ctx.set_materialize_grads(False)
        if isinstance(op.smooth_result, slice) and wanted:
            reach = zip(results, op.varies_with(arguments), strict=False)
            ctx.mark_non_differentiable(
                *[x for x, names in reach if x is not None and not set(names) & set(wanted)]
            )

    def forward(ctx: Any, fixed: Any, *tensors: Any) -> Any:
        arguments, call, ctx.inputs = fixed
        results = run(op, arguments, call)
        remember(ctx, arguments, results, ctx.inputs)
        return results

    def forward_alone(fixed: Any, *tensors: Any) -> Any:
        return run(op, _join(fixed[0], fixed[1], tensors))

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        others, places = inputs[0]
        ctx.inputs = [name for name, _ in places]
        wanted = [
            name
            for name, needed in zip(ctx.inputs, ctx.needs_input_grad[1:], strict=True)
            if needed
        ]
        op.refuse_gradients(wanted)
        remember(ctx, _join(others, places, inputs[1:]), output, wanted)

    def backward(ctx: Any, *gradients: Any) -> Any:
        found = pull_back(ctx, op, gradients)
        return None, *[found.get(name) for name in ctx.inputs]

    def jvp(ctx: Any, *tangents: Any) -> Any:
        others, places, _ = ctx.kept
        return (op.tangent(_join(others, places, ctx.saved_tensors), tangents[1]),)

    def vmap(info: Any, axes: Any, fixed: Any, *tensors: Any) -> Any:
        results = _map(op, info.batch_size, axes[1:], fixed, tensors)
        return results, tuple([None if x is None else 0 for x in results])

    methods: dict[str, Any] = {"forward": forward, "backward": backward}
    if for_transforms:
        methods |= {"forward": forward_alone, "setup_context": setup_context, "vmap": vmap}
    if op.is_linear:
        methods["jvp"] = jvp
    members = {name: staticmethod(method) for name, method in methods.items()}
    return type(op.name.title().replace("_", ""), (torch.autograd.Function,), members)
