"""`vit.train`: from DATA to a run folder."""

import json
import time
from contextlib import closing, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vit.checkpoints import load
from vit.checkpoints.loadable import check_loadable
from vit.checkpoints.native import write_model
from vit.data.examples import Batch
from vit.files import PathLike, destination, free_name, is_our_picture, save_figure, write_text
from vit.model import Classifier
from vit.registry import DEFAULT_TASK, find_task
from vit.training import distributed, folder, messages
from vit.training.beginning import begin_afresh, begin_again
from vit.training.curves import curves
from vit.training.feature_key import body_digest
from vit.training.loop import Trainer, advise_lower_rate
from vit.training.memory import with_fitting_pieces
from vit.training.migrations import check_random_body_is_the_same
from vit.training.plan import Plan
from vit.training.request import Request, task_for_data
from vit.training.resume import freeze_as_before, restore_trainer, save_trainer
from vit.training.task import Task
from vit.training.tensorboard import TensorBoardLog, has_log
from vit.training.watcher import Watcher


def train(
    data: PathLike,
    out: PathLike,
    *,
    task: str | None = None,
    model: PathLike | nn.Module | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    freeze: bool | None = None,
    all_data: bool = False,
    resume: bool = False,
    tensorboard: bool = False,
    device: str = "auto",
    precision: str | None = None,
    watcher: Watcher | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train on `data`, keep everything in the folder `out`, and return what its metrics.json holds.

    `model` is a checkpoint, an architecture's name, or a module. Of a module, a copy is trained.
    Without one, photos start from a pretrained model, which `freeze` says whether to freeze: see default_model.py.
    With `all_data`, nothing is set aside for validation. With `tensorboard`, the history is logged for it too.
    `settings` change fields of the recipe or of the model's config: `learning_rate=1e-3, depth=6`.
    They may also be the task's own options, such as `teacher`, and `preset` and those of `TableOptions`.
    """
    began = time.perf_counter()
    out = destination(out)
    stored = Plan.read(out / folder.PLAN) if folder.has_run(out, resume) else None
    if stored and task is None:
        task = stored.task
    settings.update(epochs=epochs, precision=precision, all_data=all_data, tensorboard=tensorboard)
    if task == DEFAULT_TASK:
        settings.update(are_classes=True)
    request_for = partial(Request.of, model=model, recipe=recipe, seed=seed, freeze=freeze, **settings)
    request = request_for(task=task)
    folder.refuse_shadowing(out, data)
    if request.model and request.module is None and not request.pretrained:
        folder.refuse_shadowing(out, request.model)

    with distributed.join(device) as where:
        is_first = distributed.rank() == 0  # Only the first process speaks and writes.
        watcher = watcher if watcher and is_first else Watcher()
        if task is None and (found := task_for_data(data, request, watcher.note)) != request.task:
            request = request_for(task=found)
        run = Run(data, out, request, stored, where, watcher)
        distributed.wait_for_all()  # Everyone has seen the folder as it was before this run.
        with folder.owning(out, resume) if is_first else nullcontext():
            setup_seconds = time.perf_counter() - began
            run.fit()
            report = run.finish(setup_seconds)
        distributed.wait_for_all()
    return report


class Run:
    """Making one reads and checks everything, and writes nothing. `stored` is the plan of a run to resume."""

    def __init__(
        self,
        data: PathLike,
        out: Path,
        request: Request,
        stored: Plan | None,
        device: torch.device,
        watcher: Watcher,
    ) -> None:
        self.out = out
        self.device = device
        self.watcher = watcher
        self.writes = distributed.rank() == 0
        self.is_resumed = stored is not None
        self.task: Task = find_task(request.task)
        self.log = TensorBoardLog(out) if request.tensorboard or has_log(out) else None
        if stored:
            beginning = begin_again(data, out, request, stored, watcher)
        else:
            beginning = begin_afresh(data, request, device, watcher)
        self.plan, self.splits, self.left_out, inherited = beginning

        has_learned = stored is not None and (out / folder.RESUME_FILE).exists()
        self.model = self.make_model(request.module, has_learned).to(device)
        self.model.learned_from |= inherited | self.task.record_of(self.splits["train"])
        for line in messages.introduction(self.plan, self.task, self.model, self.splits, device):
            watcher.note(line)
        self.prepared = self.task.prepare(self.plan, self.model, self.splits, device, watcher)
        learner, objective, train, validation, *_ = self.prepared

        # This comes once all else has taken its memory. A resumed run keeps its pieces, and so its sums.
        if not stored:
            self.plan = with_fitting_pieces(self.plan, request, self.model, objective.together)

        self.settings = self.fixed_settings()
        if has_learned:
            freeze_as_before(learner, out / folder.RESUME_FILE)
        self.trainer = Trainer(learner, train, validation, objective, self.plan.recipe, self.plan.seed)
        advise_lower_rate(self.trainer, for_fp32="go on with --resume --precision fp32")
        if has_learned:
            restore_trainer(self.trainer, out / folder.RESUME_FILE, self.settings)
            watcher.note(f"Resuming after epoch {len(self.trainer.history)}.")

    def make_model(self, module: Classifier | None, has_learned: bool) -> Classifier:
        if module is None and has_learned and (self.out / "config.json").exists():
            return load(self.out)  # So a pretrained model need not be fetched again.
        if module is None and self.plan.module_config is not None:
            raise ValueError("this run began from a module and has saved none yet: give it again as `model`")
        torch.manual_seed(self.plan.seed)
        model = self.task.new_model(self.plan, self.splits["train"], module)
        check_loadable(model)  # Otherwise it would be refused only after its first epoch.
        if has_learned and self.plan.is_version_1 and self.plan.freeze and not self.plan.pretrained:
            check_random_body_is_the_same(model)
        return model

    def fixed_settings(self) -> dict[str, Any]:
        """What ties the resume file to this run: the plan, and the parts of the model that the file lacks."""
        settings = self.plan.fixed_settings()
        settings["preprocessing"] = asdict(self.model.preprocessing)
        if self.plan.freeze:
            settings["the frozen body"] = body_digest(self.model)
        return settings

    def fit(self) -> None:
        trainer = self.trainer
        if self.writes:
            if not self.is_resumed:
                folder.write_trained_on(self.out, self.model.learned_from)
            self.plan.write(self.out / folder.PLAN)
        steps = (self.plan.recipe.epochs - len(trainer.history)) * trainer.steps_per_epoch
        with closing(self.log) if self.log else nullcontext():
            trainer.fit(self.after_epoch, self.watcher.stage("Training", steps))
            if self.log and self.writes:  # A finished run that is resumed has had no epoch in which to log.
                self.log.update(trainer.history)
        if self.plan.recipe.chooses_epoch:
            self.watcher.note(messages.kept_line(trainer))

    def after_epoch(self) -> None:
        trainer = self.trainer
        if self.writes:
            save_trainer(trainer, self.out / folder.RESUME_FILE, self.settings)
            # A frozen body is large and its epochs are short, so it is saved only at the end.
            if not self.plan.freeze and trainer.would_keep_latest():
                write_model(self.model, self.out)
            if self.log:
                self.log.update(trainer.history)

        self.watcher.epoch(len(trainer.history), dict(trainer.history[-1]))
        if line := messages.epoch_line(self.plan, trainer.history):
            self.watcher.note(line)

    def finish(self, setup_seconds: float) -> dict[str, Any]:
        """Score the model, and write it with its metrics and pictures."""
        trainer = self.trainer
        report: dict[str, Any] = {
            "recipe": self.plan.recipe_name,
            "parameters": messages.count_parameters(self.model),
            "seconds": {
                "setup": setup_seconds,
                "training": sum(epoch["seconds"] for epoch in trainer.history),
                "first_step": trainer.first_step_seconds,
            },
            "history": trainer.history,
        }
        if self.left_out:
            report["left_out"] = self.left_out
        self.prepared.conclude()
        # The test split is looked at here, once, when every choice has been made.
        measured = {name: self.prepared.measure_split(name) for name in self.splits if name != "train"}
        for name, rows in measured.items():
            report[name] = self.task.metrics(self.model, rows)
        if self.plan.recipe.chooses_epoch:
            report["best_epoch"] = trainer.best_epoch() + 1
            report["validation"][folder.CHOSE_THE_EPOCH] = True

        if self.writes:
            write_model(self.model, self.out)
            metrics = free_name(self.out / folder.METRICS, folder.is_our_metrics, self.watcher.note)
            write_text(metrics, json.dumps(report, indent=2))
            self.draw(measured)
        return report

    def draw(self, measured: dict[str, Batch]) -> None:
        kept = self.trainer.best_epoch() + 1 if self.plan.recipe.chooses_epoch else None
        figures = {"curves.png": curves(self.trainer.history, kept)}
        if measured:
            name = "test" if "test" in measured else "validation"
            figures |= self.task.figures(self.model, name, self.splits[name], measured[name])
        for file, figure in figures.items():
            save_figure(free_name(self.out / file, is_our_picture, self.watcher.note), figure)
