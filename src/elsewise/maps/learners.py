"""The networks that a fit trains, their optimisers, and one step of training."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from elsewise.maps.batches import Batch
from elsewise.maps.blueprint import Blueprint, Standardise
from elsewise.maps.editing import Editor
from elsewise.maps.gist import build_referee
from elsewise.maps.losses import Attempt, generator_loss, has_opponents, opponents_loss
from elsewise.maps.measures import Measures
from elsewise.maps.pool import Pool
from elsewise.maps.pressure import Pressure
from elsewise.maps.pyramid import PyramidGenerator
from elsewise.maps.recipes import Recipe
from elsewise.nets.devices import channels_last, guard_thin_volumes, has_fast_bf16, plain_copies
from elsewise.nets.network import Network
from elsewise.nets.parallel import Loss, averaging_gradients, share_batch_norms
from elsewise.nets.team import ALONE, Team


class Learners:
    """A generator against a critic and a referee, with the generator's running average and its best weights."""

    def __init__(
        self, network: Network, recipe: Recipe, pool: Pool, measures: Measures, first: Batch, team: Team = ALONE
    ) -> None:
        device, self.measures, self.team = network.device, measures, team
        blueprint = Blueprint(network.anatomy.shape, network.anatomy.taps, len(pool.known))
        self.generator, self.critic = recipe.generator.build(blueprint), recipe.critic.build(blueprint)
        self.referee = build_referee(blueprint.classes)
        trained = placed(nn.ModuleList([self.generator, self.critic, self.referee]), device)
        pace = network.quickest_pace(pool.values.from_unit(first.images[:2]), first.context[:2])
        known = torch.tensor(pool.known, device=device)
        self.editor = Editor(
            network, self.generator, recipe, pool.values, known, pool.harmless, pace, has_fast_bf16(device)
        )
        for module in trained.modules():
            if isinstance(module, Standardise):
                module.mean.copy_(measures.mean)
                module.spread.fill_(measures.spread)
        if isinstance(self.generator, PyramidGenerator):
            self.generator.calibrate(self.editor.tapped(first.images, first.context)[1])
        if team.size > 1:
            trained.load_state_dict(team.agreed(plain_copies(trained.state_dict())))
        self.average = copy.deepcopy(self.generator).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        share_batch_norms(trained, team)
        self.pressure = Pressure(recipe.eases_size).to(device)
        self.networks = trained.extend([self.average, self.best, self.pressure])
        self.weights = list(self.generator.parameters())
        opposing = [*self.critic.parameters(), *self.referee.parameters()]
        self.optimisers = [torch.optim.Adam(w, recipe.rate, recipe.betas, fused=True) for w in (self.weights, opposing)]
        self._objectives = [averaging_gradients(weights, team) for weights in (self.weights, opposing)]
        self._averaged = list(self.average.parameters())

    def learn(self, batch: Batch, step: int, done: float, rate: float) -> None:
        recipe = self.editor.recipe
        attempt = Attempt(
            batch, self.editor, self.critic, self.referee, self.measures, done, self.pressure.factor, self.team
        )
        generator_learns = step % recipe.critic_steps == 0
        with torch.set_grad_enabled(generator_learns):
            if generator_learns:
                self._descend(0, lambda: generator_loss(attempt), batch.share, rate, recipe.most_gradient)
            fake = attempt.counterfactuals.detach()
        if has_opponents(recipe.weights):
            with torch.enable_grad():
                self._descend(1, lambda: opponents_loss(attempt, fake), batch.share, rate, None)
        if recipe.eases_size:
            share, goal = batch.target.max(1)
            reached = attempt.after[0].argmax(1) == self.editor.known[goal]
            self.pressure.observe(reached, batch.changes * (share == 1), attempt.mean)
        # The average follows closely at first, so that a short fit does not end near its random start.
        torch._foreach_lerp_(self._averaged, self.weights, 1 - min(recipe.averaging, step / (step + 9)))  # type: ignore[arg-type]

    def _descend(self, side: int, loss_of: Loss, share: float, rate: float, most_gradient: float | None) -> None:
        optimiser = self.optimisers[side]
        (group,) = optimiser.param_groups
        group["lr"] = rate
        optimiser.zero_grad()
        self.team.wait()  # Nothing could wake a process that waits in torch's own exchanges for one that has failed.
        # The gradients are averaged over processes, whose parts of the batch may differ in size.
        loss = self._objectives[side](loss_of) * (share * self.team.size)
        self.team.wait()
        loss.backward(inputs=group["params"])
        if most_gradient:
            nn.utils.clip_grad_norm_(group["params"], most_gradient, foreach=True)
        optimiser.step()

    def averaged_editor(self) -> Editor:
        for average, trained in zip(self.average.buffers(), self.generator.buffers()):
            average.copy_(trained)
        return replace(self.editor, generator=self.average)

    def keep_as_best(self) -> None:
        self.best.load_state_dict(self.average.state_dict())

    def state(self) -> dict[str, Tensor]:
        """Return a copy of all that training has changed."""
        state = {f"networks/{name}": value for name, value in self.networks.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for weight, moments in optimiser.state_dict()["state"].items():
                state |= {f"{number}/{weight}/{name}": value for name, value in moments.items()}
        return plain_copies(state)

    def restore(self, state: dict[str, Tensor]) -> None:
        networks = {name.split("/")[1]: value for name, value in state.items() if name.startswith("networks/")}
        self.networks.load_state_dict(networks)
        for key, value in state.items():
            if not key.startswith("networks/"):
                number, place, name = key.split("/")
                optimiser = self.optimisers[int(number)]
                weight = optimiser.param_groups[0]["params"][int(place)]
                # The fused optimiser needs each moment in its weight's memory order.
                moment = value.to(weight.device, copy=True) if name == "step" else torch.empty_like(weight).copy_(value)
                optimiser.state[weight][name] = moment


def placed(network: nn.ModuleList, device: torch.device) -> nn.ModuleList:
    """Move our own networks to a device, with their kernels in the memory order that is quickest."""
    guard_thin_volumes(network)
    for weight in network.to(device).parameters():
        if weight.ndim >= 4:
            weight.data = channels_last(weight.data)
    return network
