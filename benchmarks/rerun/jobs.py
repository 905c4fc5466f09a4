"""The jobs of a rerun. Each keeps its results under its name, budget and seed, and runs only once."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from elsewise.maps.recipes import FAST, PAPER, PAPER_SHAPES, Recipe
from rerun import experiments, published
from rerun.ablations import SCRATCH, ablated
from rerun.settings import Settings
from vagan import VAGAN

ATTRIBUTIONS = ("lrp", "integrated_gradients", "deeplift", "guided_backprop")
# At their published batches the baselines would take only a few hundred steps in a budget of minutes.
PAPER_BATCH, VAGAN_BATCH = 16, 8


@dataclass(frozen=True)
class Job:
    settings: Settings
    table: str
    row: str
    experiment: Callable
    recipe: Recipe | None = None
    minutes: float | None = None  # None is the published schedule.
    seed: int = 0

    @property
    def name(self):
        return f"{self.table}-{self.row}"

    @property
    def folder(self):
        budget = "" if self.minutes is None else f"-{self.minutes:g}min"
        return self.settings.folder / (f"{self.name}{budget}-seed{self.seed}" if self.recipe else self.name)

    @property
    def figures(self):
        """What the job measured, or None if it has not finished."""
        path = self.folder / "figures.json"
        return json.loads(path.read_text("utf-8")) if path.exists() else None

    def budget(self, fits=1, number=0):
        """Return the arguments for one of the job's fits, which share its minutes."""
        if self.minutes is not None:
            return {"seed": self.seed, "minutes": self.minutes / fits}
        steps = None if self.recipe.epochs else published.VAGAN_GENERATOR_STEPS * self.recipe.critic_steps
        return {"seed": self.seed, "steps": steps, "checkpoint": self.folder / f"{number}.checkpoint"}

    def run(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "figures.json").unlink(missing_ok=True)
        draft = self.folder / "figures.partial"
        draft.write_text(json.dumps(self.experiment(self), indent=1, ensure_ascii=False), "utf-8")
        draft.replace(self.folder / "figures.json")
        for checkpoint in self.folder.glob("*.checkpoint"):
            checkpoint.unlink()


def all_jobs(settings):
    """Return the jobs in the order in which they run."""
    shapes, digits, vagan, minutes, brief = PAPER_SHAPES, PAPER, VAGAN, None, None
    if not settings.full:
        minutes, brief = settings.minutes, settings.ablation_minutes
        # The rate falls with each epoch, and should fall no sooner for our fewer images.
        scene_share = settings.scale.train_scenes / published.TRAINING_SCENES
        digit_share = settings.scale.fit_digits / published.TRAINING_DIGITS
        published_batch = replace(shapes, decay=shapes.decay**scene_share)
        shapes = replace(published_batch, batch=PAPER_BATCH)
        digits = replace(digits, decay=digits.decay**digit_share, batch=PAPER_BATCH)
        vagan = replace(vagan, batch=VAGAN_BATCH)

    jobs = []
    for seed in settings.seeds:
        jobs += [
            Job(settings, "shapes", "fast", experiments.on_shapes, FAST, settings.minutes, seed),
            Job(settings, "shapes", "paper", experiments.on_shapes, shapes, minutes, seed),
            Job(settings, "shapes", "vagan", experiments.vagan_on_shapes, vagan, minutes, seed),
        ]
    jobs += [Job(settings, "shapes", method, experiments.attribution_on_shapes) for method in ATTRIBUTIONS]
    for seed in settings.ablation_seeds:
        if not settings.full:
            jobs.append(
                Job(settings, "shapes", "paper-batch-128", experiments.on_shapes, published_batch, minutes, seed)
            )
        for table, rows, experiment, recipe, classifier in [
            ("ablation", published.TABLE_2, experiments.on_shapes, shapes, "shapes_classifier"),
            ("digits", published.TABLE_S2, experiments.on_digits, digits, "mnist_classifier"),
        ]:
            for row in [*rows, SCRATCH]:
                jobs.append(Job(settings, table, row, experiment, ablated(recipe, row, classifier), brief, seed))
        jobs.append(Job(settings, "digits", "fast", experiments.on_digits, FAST, brief or settings.minutes, seed))
    return jobs
