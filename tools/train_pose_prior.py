"""Trains the graph's pose prior on a parser's and a pose model's predictions.

The loss is a differentiable estimate of the mIoU that the refined labels lose. A parser makes
fewer errors on its own training images, so a split that it was not trained on works best.
"""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import save
from torch import Tensor
from tqdm import trange

from mmbodyparse import BodyParser
from mmbodyparse.apis.prediction_cache import CachedPrediction, cache_predictions, read_split
from mmbodyparse.apis.tuning import compute_confusion_matrix
from mmbodyparse.errors import InputError
from mmbodyparse.fileio.writer import Output
from mmbodyparse.graph import build_graph, compute_label_map
from mmbodyparse.graph.pose_prior.features import BONE_TYPE_COUNT, PriorFeatures, extract_features
from mmbodyparse.graph.pose_prior.network import (
    TENSOR_SHAPES,
    Operations,
    compute_geodesic_offsets,
    compute_residuals,
)
from mmbodyparse.structures.classes import BODY_PARTS, PASCAL, ClassMapping

CLASS_COUNT = len(PASCAL)
ENSEMBLE_SIZE = 3
BATCH_SIZE = 16
SHIFT_PROBABILITY = 0.1  # of showing an image with its skeletons shifted off the people
INVERSE_TEMPERATURE = 3.0  # of the softmax that approximates the argmax
# The weight of a sampled pixel, which is the inverse of its sampling probability.
UNCERTAIN_PIXEL_WEIGHT, CERTAIN_PIXEL_WEIGHT = 10, 80


class Example(NamedTuple):
    """The features of one image or batch, and a sample of the n pixels that they cover.

    Attributes:
        features: The network's inputs.
        superpixels: (n,) each pixel's index among the features' superpixels.
        logits: (7,n) the log-probabilities without poses, plus the geodesic offsets.
        labels: (n,) the true classes.
        weights: (n,) the pixels' loss weights.
    """

    features: PriorFeatures
    superpixels: Any
    logits: Any
    labels: Any
    weights: Any


def create_examples(prediction: CachedPrediction, rng: np.random.Generator) -> list[Example]:
    """Return an example with the predicted poses, and one with them shifted by a third of W."""
    graph = build_graph(prediction.image, prediction.probabilities)
    posterior, superpixels, labels = graph.posterior(), graph.superpixels, prediction.labels
    is_uncertain = (compute_label_map(posterior) != labels) | (posterior.max(axis=0) < 0.9)
    weights = np.where(is_uncertain, UNCERTAIN_PIXEL_WEIGHT, CERTAIN_PIXEL_WEIGHT)
    is_sampled = (rng.random(weights.shape) * weights < 1) & (labels < CLASS_COUNT)
    means, examples = superpixels.compute_means(graph.probabilities), []
    for shift in (0, rng.choice([-1, 1]) * labels.shape[1] / 3):
        poses = prediction.poses + np.array([shift, 0, 0])
        features, _ = extract_features(
            superpixels, means, np.eye(CLASS_COUNT), poses, graph.settings
        )
        mask = is_sampled & np.isin(superpixels.labels, features.superpixels)
        indices = np.searchsorted(features.superpixels, superpixels.labels[mask])
        logits = np.log(posterior[:, mask] + 1e-4) + compute_geodesic_offsets(features)[:, indices]
        targets = labels[mask].astype(np.int64), weights[mask].astype(np.float32)
        examples.append(Example(features, indices, logits, *targets))
    return examples


def cap_image_weights(images: Sequence[list[Example]]) -> None:
    """Cap each image's foreground weight at the median, so that close-ups do not dominate."""
    totals = np.array([example.weights[example.labels > 0].sum() + 1 for example, _ in images])
    for examples, scale in zip(images, np.minimum(np.median(totals) / totals, 1), strict=True):
        for example in examples:
            example.weights[:] *= scale


def collate_examples(examples: Sequence[Example]) -> Example:
    """Concatenate examples into one example of tensors."""
    features = [example.features for example in examples]
    *offsets, total = np.cumsum([0, *(len(item.gate) for item in features)])

    def concatenate_arrays(arrays: Iterable[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(list(arrays), axis=-1))

    def concatenate_indices(arrays: Iterable[np.ndarray]) -> Tensor:
        return concatenate_arrays(
            array + offset for array, offset in zip(arrays, offsets, strict=True)
        )

    neighbor_weights = torch.sparse_coo_tensor(
        concatenate_indices(np.stack(item.neighbor_weights[:2]) for item in features),
        concatenate_arrays(item.neighbor_weights.values for item in features),
        (total, total),
        check_invariants=False,
    )
    bone_types = range(BONE_TYPE_COUNT)
    return Example(
        PriorFeatures(
            None,
            concatenate_arrays(item.context for item in features),
            concatenate_arrays(item.gate for item in features),
            neighbor_weights,
            [concatenate_arrays(item.pairs[i] for item in features) for i in bone_types],
            [concatenate_indices(f.pair_superpixels[i] for f in features) for i in bone_types],
        ),
        concatenate_indices(example.superpixels for example in examples),
        *(concatenate_arrays(arrays) for arrays in list(zip(*examples, strict=True))[2:]),
    )


def max_pool(values: Tensor, segment_ids: Tensor, count: int) -> Tensor:
    zeros = values.new_zeros(len(values), count)
    return zeros.scatter_reduce(1, segment_ids.expand_as(values), values, "amax")


TORCH_OPERATIONS = Operations(lambda weight, inputs: weight.T @ inputs, torch.relu, max_pool)


def compute_error_costs(confusion_matrix: np.ndarray) -> np.ndarray:
    """Return (C,C) the first-order loss of summed IoU when one pixel gets a wrong label."""
    intersections = confusion_matrix.diagonal()
    unions = (confusion_matrix.sum(axis=0) + confusion_matrix.sum(axis=1) - intersections).clip(1)
    return (1 / unions[:, None] + intersections / unions**2) * (1 - np.eye(len(unions)))


def initialize_parameters(generator: torch.Generator) -> dict[str, Tensor]:
    """Return parameters whose residuals are 0.

    The pair layer is the sum of a shared layer and a difference for each bone type.
    """
    parameters = {name: torch.zeros(shape) for name, shape in TENSOR_SHAPES.items()}
    for kind in ("weight", "bias"):
        parameters[f"shared.{kind}"] = parameters[f"pair.{kind}"][0].clone()
    gains = dict(shared=1, bone=1, pooled=0.25, context=1, hidden=0.5**0.5, neighbor=0.5**0.5)
    for layer, gain in gains.items():
        weight = parameters[f"{layer}.weight"]
        bound = gain / weight.shape[-2] ** 0.5
        weight.uniform_(-bound, bound, generator=generator)
    parameters["bone.bias"] += 1
    return {name: tensor.requires_grad_() for name, tensor in parameters.items()}


def merge_shared_layer(parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {name: parameters[name] for name in TENSOR_SHAPES}
    for kind in ("weight", "bias"):
        weights[f"pair.{kind}"] = parameters[f"shared.{kind}"] + 0.3 * parameters[f"pair.{kind}"]
    return weights


def compute_loss(batch: Example, residuals: Tensor, costs: Tensor, total_weight: float) -> Tensor:
    logits = batch.logits + residuals.index_select(1, batch.superpixels)
    soft_labels = (INVERSE_TEMPERATURE * logits).softmax(dim=0)
    iou_loss = (soft_labels * costs.T[:, batch.labels]).sum(dim=0)
    # These two terms keep the probabilities calibrated where the label does not change.
    nll_loss = -(logits.softmax(dim=0).gather(0, batch.labels[None])[0] + 0.02).log()
    l2_loss = residuals.square().sum() / max(residuals.numel(), 1)
    return batch.weights @ (iou_loss + 0.05 * nll_loss) / total_weight + 2e-3 * l2_loss


def train_network(
    images: Sequence[list[Example]], costs: Tensor, step_count: int, seed: int
) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    total_weight = BATCH_SIZE * np.mean([example.weights.sum() for example, _ in images])
    parameters = initialize_parameters(torch.Generator().manual_seed(seed))
    optimizer = torch.optim.AdamW(parameters.values(), 0.01, (0.9, 0.98), weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: np.interp(step, (0, step_count / 10, step_count), (0.04, 1, 0))
    )
    for _ in trange(step_count, desc="Training", disable=None):
        indices = rng.integers(len(images), size=BATCH_SIZE)
        batch = collate_examples([images[i][rng.random() < SHIFT_PROBABILITY] for i in indices])
        weights = merge_shared_layer(parameters)
        residuals = compute_residuals(weights, batch.features, TORCH_OPERATIONS)
        optimizer.zero_grad()
        compute_loss(batch, residuals, costs, total_weight).backward()
        torch.nn.utils.clip_grad_norm_(parameters.values(), 0.3)
        optimizer.step()
        scheduler.step()
    return {name: value.detach().numpy() for name, value in merge_shared_layer(parameters).items()}


def train_prior(predictions: Iterable[CachedPrediction], step_count: int) -> dict[str, np.ndarray]:
    """Train an ensemble on predictions of Pascal's 7 classes, and return its stacked tensors."""
    rng, images = np.random.default_rng(0), []
    confusion_matrix = np.zeros((CLASS_COUNT, CLASS_COUNT))
    for prediction in predictions:
        images.append(create_examples(prediction, rng))
        labels = compute_label_map(prediction.probabilities)
        confusion_matrix += compute_confusion_matrix(prediction.labels, labels, CLASS_COUNT)
    if not any(len(example.labels) for example, _ in images):
        raise InputError("No predicted pose agrees with the parser, so there is nothing to train.")
    cap_image_weights(images)
    costs = torch.from_numpy(compute_error_costs(confusion_matrix)).float()
    costs /= costs[1:].mean()
    members = [train_network(images, costs, step_count, 1 + i) for i in range(ENSEMBLE_SIZE)]
    return {name: np.stack([member[name] for member in members]) for name in TENSOR_SHAPES}


def load_prediction(path: Path, mapping: ClassMapping) -> CachedPrediction:
    """Load a prediction with mapped classes, and with its labels at the size of its image."""
    prediction = CachedPrediction.from_file(path)
    rows, columns = (
        ((np.arange(count) + 0.5) * side / count).astype(int)
        for side, count in zip(prediction.labels.shape, prediction.image.shape[:2], strict=True)
    )
    return prediction._replace(
        labels=mapping.map_labels(prediction.labels[rows][:, columns]),
        probabilities=mapping.map_probabilities(prediction.probabilities),
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", default="data/pascal_person_part")
    parser.add_argument("--split", default="train")
    parser.add_argument("--model", default="small", help="a pretrained model or a bundle")
    for name in ("config", "checkpoint", "pose-config", "pose-checkpoint"):
        parser.add_argument(f"--{name}", help="as for `mmbodyparse predict`")
    parser.add_argument("--steps", type=int, default=3000, help="of each ensemble member")
    parser.add_argument("--cache-dir", type=Path, default=Path("work_dirs/graph_cache"))
    parser.add_argument("--out", type=Path, default=Path("work_dirs/pose_prior.safetensors"))
    parser.add_argument("--overwrite", action="store_true", help="replace a foreign file")
    args = parser.parse_args(arguments)
    if args.steps < 1:
        parser.error(f"--steps must be positive; got {args.steps}")
    output = Output.for_file(args.out, [args.data_root], args.overwrite)
    output.check_conflicts()
    names = ("config", "checkpoint", "pose_config", "pose_checkpoint")
    model = BodyParser(args.model, **{name: getattr(args, name) for name in names})
    classes = tuple(model.classes)
    if classes not in (PASCAL, BODY_PARTS):
        raise InputError(
            f"The parser's classes must be {PASCAL}, or those and skirt; got {classes}."
        )
    mapping = ClassMapping(classes, dict.fromkeys(classes[CLASS_COUNT:], "background"))
    samples = read_split(args.data_root, args.split, len(classes))
    paths = cache_predictions(model.parser, model.pose_model, samples, args.cache_dir)
    output.commit_bytes(
        save(train_prior((load_prediction(path, mapping) for path in paths), args.steps))
    )
    print(f"Trained on {len(paths)} images. Use it with Settings(prior_weights={str(args.out)!r}).")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
