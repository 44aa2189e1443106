"""`vit.train`: from DATA to a run folder."""

import json
import os
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vit.checkpoints import load, save
from vit.checkpoints.loading import is_architecture_name
from vit.data.dataset import Split, Splits, fingerprints
from vit.data.examples import Examples, load_examples
from vit.data.sources import open_data
from vit.data.tables.fields import describe_fields
from vit.data.tables.options import TableOptions
from vit.devices import choose_precision
from vit.diagnosis import compiler_problem
from vit.files import write_text
from vit.model import Classifier
from vit.tasks.fuse import Fused, encoder
from vit.training import distributed
from vit.training.checkpoint import restore_checkpoint, save_checkpoint
from vit.training.distillation import DistillingTrainer
from vit.training.evaluation import compute_outputs
from vit.training.folder import CHECKPOINT, METRICS, PLAN, TRAINED_ON, has_run, owning
from vit.training.folds import set_aside_validation
from vit.training.loop import Trainer
from vit.training.metrics import score
from vit.training.models import new_backbone, new_model
from vit.training.pieces import with_fitting_pieces
from vit.training.plan import Plan, new_plan, resumed_plan
from vit.training.plots import plot_run
from vit.training.watcher import Watcher
from vit_kernels.backends import device_obstacle

PathLike = str | os.PathLike[str]
DEFAULT_FUSION = "concat"


def train(
    data: PathLike, out: PathLike, *, model: PathLike | None = None, recipe: str | None = None,
    epochs: int | None = None, seed: int | None = None, freeze: bool = False, resume: bool = False,
    teacher: PathLike | None = None, fusion: str | None = None, device: str = "auto", precision: str | None = None,
    watcher: Watcher | None = None, **settings: Any,
) -> dict[str, Any]:  # fmt: skip
    """Train on `data`, keep everything in the folder `out`, and return what its metrics.json holds.

    `settings` change fields of the recipe or of the model's config: `learning_rate=1e-3, depth=6`.
    Those of `TableOptions`, and `preset`, say how to read a table. With a `fusion` its fields are read too.
    """
    began, out = time.perf_counter(), Path(out).expanduser()
    options = TableOptions.take(settings)
    fusion = fusion or (DEFAULT_FUSION if options.feature_columns else None)
    fusion = None if fusion == "none" else fusion
    asked: dict[str, Any] = {
        "fusion": fusion,
        "model": model and os.fspath(model),
        "teacher": teacher and os.fspath(teacher),
        "recipe": recipe,
        "epochs": epochs,
        "seed": seed,
        "precision": precision,
    }
    asked = {name: value for name, value in (asked | {"freeze": freeze or None}).items() if value is not None}

    _refuse_shadowing(out, data, asked.get("model"))

    with distributed.join(device) as where:
        first = distributed.rank() == 0  # only it speaks and writes
        watcher = watcher if watcher and first else Watcher()
        resume = has_run(out, resume)
        stored = Plan.read(out / PLAN) if resume else None
        if stored:
            options, fusion = stored.read_as_before(options), fusion or stored.fusion
        with distributed.first_then_others():  # which may download
            found = open_data(data, replace(options, with_features=bool(fusion)), watcher.note)
        splits, prints = set_aside_validation(found), fingerprints(found)
        classes = splits["train"].classes()
        if len(classes) < 2:
            raise ValueError(f"{data} has only the class {classes[0]!r}, and training needs two or more")

        if stored:
            plan = resumed_plan(stored, prints, **asked, **settings)
        else:
            plan = new_plan(splits["train"], where.type == "cuda", prints, **asked, **settings)
            plan = replace(plan, columns=options.column_names())
        started = resume and (out / CHECKPOINT).exists()
        saved = (
            started and (out / "config.json").exists()
        )  # then a pretrained model need not be fetched again
        classifier = (load(out) if saved else _new_classifier(plan, splits["train"])).to(where)
        watcher.note(_describe(plan, classifier, splits, where))
        if where.type == "cuda":
            _note_slowness(plan, where, watcher)

        advance = watcher.stage("Reading images", sum(map(len, splits.values())))
        examples = load_examples(splits, classes, classifier.preprocessing, where, advance)
        if plan.freeze:  # The body no longer changes, so its features are computed once.
            examples = {name: _features(classifier, part, plan, watcher) for name, part in examples.items()}
        if isinstance(classifier, Fused):
            for name, part in examples.items():
                part.rows = encoder.encode(classifier.config.fields, splits[name].fields).to(where)
        teacher_model = load(plan.teacher).to(where) if plan.teacher else None
        if not stored and "accumulate" not in settings:  # now that all else has taken its memory
            plan = with_fitting_pieces(plan, classifier)
        learner = classifier.head if plan.freeze else classifier
        train_examples, validation = examples.pop("train"), examples["validation"]
        course = train_examples, validation, len(classes), plan.recipe, plan.seed
        trainer = (
            DistillingTrainer(teacher_model, classifier, *course)
            if teacher_model is not None
            else Trainer(learner, *course)
        )
        if started:
            restore_checkpoint(trainer, out / CHECKPOINT)
            watcher.note(f"Resuming after epoch {len(trainer.history)}.")

        distributed.wait_for_all()  # Everyone has seen the folder as it was before this run.
        with owning(out, resume) if first else nullcontext():
            if first:
                write_text(out / TRAINED_ON, "\n".join(splits["train"].digests()))
                plan.write(out / PLAN)
            setup_seconds = time.perf_counter() - began
            _fit(trainer, classifier, plan, out if first else None, watcher)

            # The test split is looked at here, once, when every choice has been made.
            logits = {
                name: compute_outputs(learner, part, precision=plan.recipe.precision)
                for name, part in examples.items()
            }
            report = _report(plan, classifier, trainer, setup_seconds)
            report |= {name: score(logits[name], examples[name].labels) for name in logits}
            if first:
                save(classifier, out)
                write_text(out / METRICS, json.dumps(report, indent=2))
                shown = "test" if "test" in logits else "validation"
                labels = examples[shown].labels
                plot_run(out, trainer.history, classes, shown, splits[shown], logits[shown], labels)
        distributed.wait_for_all()
    return report


def _fit(trainer: Trainer, classifier: Classifier, plan: Plan, out: Path | None, watcher: Watcher) -> None:
    def after_epoch() -> None:
        if out:
            save_checkpoint(trainer, out / CHECKPOINT)
            if not plan.freeze:  # A frozen body is large and its epochs are short, so it is saved at the end.
                save(classifier, out)
        epoch = trainer.history[-1]
        watcher.note(
            f"epoch {len(trainer.history)}/{plan.recipe.epochs}: train loss {epoch.train_loss:.3f}, validation "
            f"loss {epoch.validation_loss:.3f} and accuracy {epoch.validation_accuracy:.2%}, {epoch.seconds:.1f} s"
        )

    steps = (plan.recipe.epochs - len(trainer.history)) * trainer.steps_per_epoch
    trainer.fit(after_epoch, watcher.stage("Training", steps))
    if trainer.best_weights:
        watcher.note(f"Keeping epoch {trainer.best_epoch() + 1}, which had the lowest validation loss.")


def _refuse_shadowing(out: Path, data: PathLike, model: str | None) -> None:
    """A run folder inside the data would become a class, and one called mnist or cnn would hide that name."""
    for name in [data, *([model] if model and is_architecture_name(model) else [])]:
        if out.resolve().is_relative_to(Path(name).expanduser().resolve()):
            raise ValueError(
                f"--out {out} would be mistaken for {name} or a part of it: choose a folder elsewhere"
            )


def _new_classifier(plan: Plan, train: Split) -> Classifier:
    if plan.fusion is None:
        return new_model(plan, train.classes())
    return Fused.around(new_backbone(plan), plan.fusion, encoder.fit(train.fields), train.classes())


def _features(classifier: Classifier, images: Examples, plan: Plan, watcher: Watcher) -> Examples:
    advance = watcher.stage("Computing features", len(images))
    features = compute_outputs(classifier, images, classifier.head_input, advance, plan.recipe.precision)
    return Examples(features, images.labels)


def _parameters(model: Classifier) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _describe(plan: Plan, model: Classifier, splits: Splits, device: torch.device) -> str:
    counts = ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
    height, width = model.preprocessing.size
    dtype = str(choose_precision(plan.recipe.precision, device)).removeprefix("torch.")
    return (
        f"Recipe {plan.recipe_name}: {plan.backbone}, {_parameters(model):,} parameters, "
        f"{height}×{width} px, {plan.recipe.epochs} epochs on {device} in {dtype}. "
        f"{len(model.labels)} classes; {counts} images."
    ) + (f" Fusion: {plan.fusion}. {describe_fields(splits['train'].fields)}" if plan.fusion else "")


def _note_slowness(plan: Plan, gpu: torch.device, watcher: Watcher) -> None:
    obstacle = device_obstacle(gpu)
    if obstacle and not compiler_problem(gpu):  # which has had a line of its own, with the cure
        watcher.note(f"Attention is PyTorch's. Our kernel cannot run: {obstacle}.")
    if plan.recipe_name.endswith("-gpu") and torch.cuda.get_device_capability(gpu) < (8, 0):
        watcher.note(
            "This recipe was sized for an H100, and will take longer here. --epochs sets its length."
        )


def _report(plan: Plan, model: Classifier, trainer: Trainer, setup_seconds: float) -> dict[str, Any]:
    training = sum(epoch.seconds for epoch in trainer.history)
    return {
        "recipe": plan.recipe_name,
        "parameters": _parameters(model),
        "seconds": {"setup": setup_seconds, "training": training, "first_step": trainer.first_step_seconds},
        "history": [epoch._asdict() for epoch in trainer.history],
    }
