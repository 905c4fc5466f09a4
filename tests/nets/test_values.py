import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from elsewise.core.scores import kind_of
from elsewise.nets.values import Values, find_levels


def values_of(images):
    return Values(tuple(images.amin((0, 2, 3)).tolist()), tuple(images.amax((0, 2, 3)).tolist()), find_levels(images))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(mean=st.floats(-1, 1), std=st.floats(0.05, 3), top=st.sampled_from([255, 4095]), seed=st.integers(0, 99))
def test_settled_images_are_in_range_on_the_levels_and_untouched_elsewhere(mean, std, top, seed):
    random = torch.Generator().manual_seed(seed)
    spread = std * torch.tensor([1.0, 1.1, 0.9]).view(3, 1, 1)
    images = (torch.randint(top + 1, (8, 3, 32, 32), generator=random) / top - mean) / spread
    change = torch.randn(images.shape, generator=random) * (torch.rand(images.shape, generator=random) < 0.5)
    settled = values_of(images).settled(images + change, images)
    counts = (settled * spread + mean) * top
    assert (counts - counts.round()).abs().max() < 0.02
    assert counts.min() > -0.02 and counts.max() < top + 0.02
    assert torch.equal(settled[change == 0], images[change == 0])


def test_continuous_values_are_not_rounded_and_one_out_of_range_may_stay():
    images = torch.rand(8, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    values = values_of(images)
    assert values.levels is None
    assert torch.equal(values.settled(images * 0.5 + 0.2, images), images * 0.5 + 0.2)
    assert torch.equal(values.settled(images + 4, images + 3), images + 3)


def test_logits_that_happen_to_lie_between_0_and_1_are_not_probabilities():
    logits = torch.nn.functional.linear(
        torch.ones(2, 1, requires_grad=True), torch.tensor([[0.2], [0.3]]), torch.zeros(2)
    )
    assert kind_of(logits) == "logits"
    assert kind_of(logits.sigmoid()) == "probabilities"
