"""Average precision of people and parts, from boolean masks and plain loops."""

import numpy as np


def compute_iou(first, second):
    return (first & second).sum() / (first | second).sum()


def compute_part_mean_iou(first, second):
    return np.mean([compute_iou(first == c, second == c) for c in np.union1d(first, second)])


def compute_voc_ap(images, compute_similarity, threshold):
    """`images` holds, for each image, a list of (score, prediction) and a list of truths."""
    ranked = [(score, i, item) for i, (items, _) in enumerate(images) for score, item in items]
    matched, precisions, is_correct = set(), [], []
    for _, image, item in sorted(ranked, key=lambda entry: -entry[0]):
        values = [compute_similarity(item, truth) for truth in images[image][1]]
        key = (image, np.argmax(values)) if values and max(values) > threshold else None
        is_correct.append(key is not None and key not in matched)
        matched.add(key)
        precisions.append(np.mean(is_correct))
    total = sum(max(precisions[rank:]) for rank in np.flatnonzero(is_correct))
    return total / sum(len(truths) for _, truths in images)


def compute_instance_parsing_ap(scenes, num_classes, threshold):
    """Return AP^p and AP^r. Each scene holds the first five arguments of `match_instances`."""
    people = []
    for labels, person_ids, scores, true_labels, true_ids in scenes:
        is_valid = true_labels != 255
        predictions = [
            (s, (labels * (person_ids == i + 1))[is_valid]) for i, s in enumerate(scores)
        ]
        truths = [(true_labels * (true_ids == i))[is_valid] for i in np.unique(true_ids) if i]
        people.append((predictions, [truth for truth in truths if truth.any()]))
    class_aps = []
    for c in range(1, num_classes):
        parts = [
            ([(s, p == c) for s, p in predictions if c in p], [t == c for t in truths if c in t])
            for predictions, truths in people
        ]
        if any(truths for _, truths in parts):
            class_aps.append(compute_voc_ap(parts, compute_iou, threshold))
    return compute_voc_ap(people, compute_part_mean_iou, threshold), np.mean(class_aps)


def compute_coco_ap(images, compute_similarity, threshold):
    """As `compute_voc_ap`, with COCO's matching and its 101 recall levels."""
    ranked = [(score, i, item) for i, (items, _) in enumerate(images) for score, item in items]
    matched, curve = set(), []
    for rank, (_, image, item) in enumerate(sorted(ranked, key=lambda entry: -entry[0]), start=1):
        values = {
            (image, index): compute_similarity(item, truth)
            for index, truth in enumerate(images[image][1])
            if (image, index) not in matched
        }
        if values and max(values.values()) >= threshold:
            matched.add(max(values, key=values.get))
        curve.append((len(matched) / sum(len(t) for _, t in images), len(matched) / rank))
    levels = np.linspace(0, 1, 101)
    return np.mean([max([p for r, p in curve if r >= level], default=0) for level in levels])


def compute_limb_oks(pose, truth):
    """Return the OKS of LSP poses over the limb joints. `truth` is a pose and an area."""
    sigmas = np.array([89, 87, 107, 107, 87, 89, 62, 72, 79, 79, 72, 62]) / 1000
    true_pose, area = truth
    squared_distances = ((pose - true_pose)[:12, :2] ** 2).sum(axis=1)
    return np.exp(-squared_distances / (2 * area * (2 * sigmas) ** 2))[true_pose[:12, 2] > 0].mean()
