"""The one training loop, for every recipe, in 2D and 3D."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torch import nn

from elsewise.core.interrupts import deferred_interrupts
from elsewise.core.progress import Progress
from elsewise.maps.batches import Sampler
from elsewise.maps.budget import Budget
from elsewise.maps.checkpoints import Checkpoints
from elsewise.maps.learners import Learners
from elsewise.maps.measures import measure
from elsewise.maps.pool import Pool
from elsewise.maps.recipes import Recipe
from elsewise.maps.selection import Examiner, Marks
from elsewise.nets.network import Network
from elsewise.nets.team import ALONE, Team

EXAMS = 10
SECONDS_BETWEEN_CHECKPOINTS = 10.0
WARM_UP_STEPS = 30


@dataclass
class Course:
    """How far a fit has come. A checkpoint holds this beside the networks."""

    surveyed: int
    preparing: float  # Seconds before the first step.
    finishing: float = 0.0  # Seconds to leave for the last exam.
    step: int = 0
    seconds: float = 0.0
    exams: int = 0
    best: int | None = None  # A place in `marks`.
    marks: list[dict[str, Any]] = field(default_factory=list)

    @property
    def best_marks(self) -> Marks | None:
        return None if self.best is None else Marks(**self.marks[self.best])


class Trainer:
    """Trains until the budget is spent, and keeps the generator that did best on held-out images."""

    def __init__(
        self, network: Network, recipe: Recipe, pool: Pool, budget: Budget, seed: int, team: Team = ALONE
    ) -> None:
        # Measured once, since principal components may come out with other signs on another machine.
        measures = team.led(lambda: measure(pool))
        measures = replace(measures, mean=measures.mean.to(network.device), gist=measures.gist.to(network.device))
        self.recipe, self.budget, self.team = recipe, budget, team
        self.sampler = Sampler(pool, recipe, measures.lookalikes, seed, network.device, team)
        self.learners = Learners(network, recipe, pool, measures, self.sampler.batch(0, whole=True), team)
        self.examiner = Examiner(pool, measures, self.sampler, network.device)
        self.steps_per_epoch = max(1, len(self.sampler.rows) // self.sampler.size)
        if budget.minutes is None and budget.steps is None:
            budget.steps = (recipe.epochs or 1) * self.steps_per_epoch

    def train(self, surveyed: int, checkpoints: Checkpoints, progress: Progress) -> tuple[nn.Module, Course]:
        budget, course = self.budget, Course(surveyed, self.budget.seconds)
        if checkpoints.last:
            course = Course(**checkpoints.last.facts)
            self.learners.restore(checkpoints.last.tensors)
            budget.resume_at(course.seconds)
            progress.say(f"Resuming from step {course.step:,}.")
        next_checkpoint = budget.seconds + SECONDS_BETWEEN_CHECKPOINTS
        with deferred_interrupts() as interrupted, progress.task("Fitting") as show:
            while course.exams < EXAMS:
                by_my_clock = min(1.0, budget.done(course.step, course.preparing, course.finishing))
                shares, stops = zip(*self.team.everyones((by_my_clock, interrupted())))
                if any(stops):
                    break
                done = shares[0]
                if int(done * EXAMS) > course.exams:
                    self._examine(course, done)
                    continue
                batch = self.sampler.batch(course.step, done)
                self.learners.learn(batch, course.step, done, self._rate(course.step, done))
                course.step += 1
                valid = f", {course.marks[-1]['validity']:.0%} valid on held-out images" if course.marks else ""
                show(done, f"step {course.step:,}{valid}")
                if (before := budget.seconds) >= next_checkpoint:
                    self._keep(course, checkpoints)
                    next_checkpoint = budget.seconds + max(SECONDS_BETWEEN_CHECKPOINTS, 30 * (budget.seconds - before))
            self._keep(course, checkpoints)
            self.team.wait()  # torchrun ends all processes once one has ended, and the leader may still be writing.
        if course.exams < EXAMS:  # Another process was told to stop.
            raise KeyboardInterrupt
        course = self.team.agreed(course)
        return self.learners.best.cpu(), course

    def _rate(self, step: int, done: float) -> float:
        if self.recipe.decay is not None:
            return self.recipe.rate * self.recipe.decay ** (step // self.steps_per_epoch)
        # A fit of few steps, as on a large network, cannot spend long warming up.
        return self.recipe.rate * min(1.0, 2 * (1 - done), max((step + 1) / WARM_UP_STEPS, 10 * done))

    def _examine(self, course: Course, done: float) -> None:
        started = self.budget.seconds
        editor = self.learners.averaged_editor()
        marks = self.team.led(lambda: self.examiner.mark(editor, course.step))
        if marks.displaces(course.best_marks):
            self.learners.keep_as_best()
            course.best = len(course.marks)
        course.marks.append(asdict(marks))
        course.finishing = self.team.agreed(self.budget.seconds - started)
        # Where exams are slow beside the budget, sit fewer of them. The last one is always sat.
        skipped = int(20 * EXAMS * course.finishing / (60 * self.budget.minutes)) if self.budget.minutes else 0
        course.exams = EXAMS if done >= 1 else min(EXAMS - 1, int(done * EXAMS) + skipped)

    def _keep(self, course: Course, checkpoints: Checkpoints) -> None:
        course.seconds = self.budget.seconds
        checkpoints.keep(asdict(course), self.learners.state())
