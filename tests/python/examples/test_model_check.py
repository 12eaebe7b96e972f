"""The check behind `make models` has to notice a model that does not train."""

import itertools

import pytest
import torch
from toolchain import ROOT

CALLS = itertools.count(1)


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.models._check import Case, check

    def checked(loss):
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 2)
        return check(Case(model, lambda: {"loss": loss(model, model(torch.rand(4, 3)).sum())}))

    return checked


def test_a_sound_model_passes(check):
    assert check(lambda model, total: total).endswith("2 gradients, repeats exactly")


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda model, total: total / 0, "loss is not finite"),
        (lambda model, total: total + (0 * total).sqrt(), "gradient of weight is not finite"),
        (lambda model, total: total * 0, "loss is zero"),
        (lambda model, total: model.bias.sum(), "gradient of weight is zero"),
        (lambda model, total: total * (1 + 1e-6 * next(CALLS)), "a second step differs"),
    ],
)
def test_a_fault_is_found(check, loss, message):
    with pytest.raises(AssertionError, match=message):
        check(loss)
