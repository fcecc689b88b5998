import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from graph_reference import ReferenceGraph, normalize_rows
from scenes import create_figure, create_noise, create_probabilities
from scipy import sparse
from scipy.sparse.linalg import splu

from mmbodyparse.graph import Settings, build_graph, refine
from mmbodyparse.graph.bones import compute_bone_segments
from mmbodyparse.graph.pose_prior.geodesics import compute_bone_likelihoods
from mmbodyparse.graph.settings import RANGES

SMALL = Settings(superpixels=(60, 20, 6), confidence_threshold=1)
COUPLING_WEIGHTS = ("lambda_x", "pi", "lambda_y", "psi")


def build_reference(image, graph, mask=None):
    layers = [graph.superpixels.compute_layer(i) for i in range(len(graph.settings.superpixels))]
    return ReferenceGraph(image, layers, graph.superpixels.spacing, mask)


def solve_directly(graph):
    matrix, rhs = graph.system()
    return splu(matrix.tocsc()).solve(rhs)


@pytest.mark.parametrize("seed", range(3))
def test_system_matches_reference(seed):
    image, probabilities = create_noise(seed, 31, 44, 5)
    graph = build_graph(image, probabilities, settings=SMALL)
    reference, pixels = build_reference(image, graph), probabilities.reshape(5, -1).T
    means = normalize_rows((reference.w_xy.T > 0) * 1.0) @ pixels
    expected_matrix, expected_rhs = reference.build_system(np.concatenate([pixels, means]), SMALL)
    matrix, rhs = graph.system()
    assert abs(matrix - expected_matrix).max() < 1e-5
    np.testing.assert_allclose(rhs, expected_rhs, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_confident_superpixels_are_excluded_from_system(seed):
    image, labels, pose = create_figure(seed)
    probabilities = create_probabilities(labels)
    settings = Settings(superpixels=(200, 40), confidence_threshold=0.9)
    graph = build_graph(image, probabilities, pose, settings=settings)
    mask = np.zeros(labels.shape, bool)
    for index, factors in enumerate(graph.factors):
        is_inside = graph.superpixels.labels == index
        means = probabilities[:, is_inside].mean(axis=1)
        mask[is_inside] = not ((means > 0.9) & (means * factors / (means @ factors) > 0.9)).any()
    assert 0.1 < mask.mean() < 0.6
    initial = graph.compute_initial_likelihoods()
    expected, expected_rhs = build_reference(image, graph, mask).build_system(initial, settings)
    matrix, rhs = graph.system()
    assert abs(matrix - expected).max() < 1e-4
    np.testing.assert_allclose(rhs, expected_rhs, atol=1e-6)
    assert np.abs(graph.solve(1e-4) - solve_directly(graph)).max() <= 1e-4
    refined = graph.posterior()
    np.testing.assert_allclose(refined[:, ~mask], probabilities[:, ~mask], atol=1e-6)
    complete = refine(
        image, probabilities, pose, settings=replace(settings, confidence_threshold=1)
    )
    assert (refined.argmax(0) == complete.argmax(0)).mean() > 0.997


@pytest.mark.parametrize("class_count", [1, 2, 7, 8, 9, 20])
def test_solve_matches_direct_solution(class_count):
    graph = build_graph(*create_noise(class_count, 25, 33, class_count), settings=SMALL)
    expected = solve_directly(graph)
    assert np.abs(graph.solve() - expected).max() <= 5e-3
    assert np.abs(graph.solve(tolerance=1e-4) - expected).max() <= 1e-4


@pytest.mark.parametrize("values", [*itertools.product(*map(RANGES.get, COUPLING_WEIGHTS))])
def test_tolerance_holds_at_range_limits(values):
    image, labels, pose = create_figure(1)
    settings = replace(SMALL, **dict(zip(COUPLING_WEIGHTS, values, strict=True)))
    probabilities = create_probabilities(labels[::3, ::3])
    graph = build_graph(image[::3, ::3], probabilities, pose / [3, 3, 1], settings=settings)
    expected = solve_directly(graph)
    for tolerance in (5e-2, 5e-3, 1e-4):
        assert np.abs(graph.solve(tolerance) - expected).max() <= tolerance


@pytest.mark.parametrize("seed", range(20))
def test_tolerance_holds_for_random_shapes_and_settings(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.choice([1, 2, 3, 17, 40], 2)
    weights = {name: rng.choice(np.geomspace(0.1, RANGES[name][1], 9)) for name in COUPLING_WEIGHTS}
    settings = Settings(
        **weights,
        superpixels=tuple(rng.integers(1, 80, rng.integers(1, 5))),
        confidence_threshold=rng.choice([0.5, 1]),
    )
    graph = build_graph(*create_noise(seed, height, width, 2), settings=settings)
    assert np.abs(graph.solve() - solve_directly(graph)).max() <= 5e-3


def test_solution_zeroes_gradients_of_equations_6_and_7():
    image, labels, pose = create_figure(2)
    image, probabilities = image[::2, ::2], create_probabilities(labels[::2, ::2])
    graph = build_graph(image, probabilities, pose / [2, 2, 1], settings=SMALL)
    reference = build_reference(image, graph)
    u, v = np.split(graph.solve(1e-4), [reference.w_xx.shape[0]])

    def compute_max_gradient(z, initial, weights, context, fidelity, coupling):
        degrees = sparse.diags_array(weights.sum(axis=1))
        unary = fidelity * (z - initial) + coupling * (z - context)
        gradient = 2 * (degrees @ unary + (degrees - weights) @ z)
        return np.abs(gradient).max() / degrees.data.max() / (1 + fidelity + coupling)

    initial_u = probabilities.reshape(7, -1).T * graph.factors[reference.layers[0].ravel()]
    initial_u /= initial_u.sum(axis=1, keepdims=True)
    pixel_terms = reference.w_xx, normalize_rows(reference.w_xy) @ v, SMALL.lambda_x, SMALL.pi
    superpixel_terms = (
        reference.w_yy,
        normalize_rows(reference.w_xy.T) @ u,
        SMALL.lambda_y,
        SMALL.psi,
    )
    assert compute_max_gradient(u, initial_u, *pixel_terms) < 1e-4
    assert compute_max_gradient(v, graph.superpixel_likelihoods, *superpixel_terms) < 1e-4
    assert compute_max_gradient(initial_u, initial_u, *pixel_terms) > 1e-2


def test_geodesic_likelihoods_match_dijkstra():
    image, labels, pose = create_figure(3)
    settings = Settings(superpixels=(200, 50))
    graph = build_graph(image, create_probabilities(labels), settings=settings)
    segments = compute_bone_segments(pose)
    segments = segments._replace(radii=segments.radii * 1000)  # no path is pruned by distance
    likelihoods = compute_bone_likelihoods(graph.superpixels, segments, 1e-3)
    reference = build_reference(image, graph)
    for row, line, radius in zip(likelihoods, segments.lines[0], segments.radii[0], strict=True):
        expected = reference.compute_bone_likelihoods(line, radius, 1e-3)[: len(row)]
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_superpixels_follow_color_edges():
    image, labels, _ = create_figure(0, scale_factor=2)
    superpixels = build_graph(image, create_probabilities(labels)).superpixels
    purity = superpixels.compute_means(np.float32([labels == 0, labels > 0])).max(axis=1)
    assert np.average(purity, weights=superpixels.areas) > 0.998


def test_refine_is_normalized_solution_on_any_thread_count():
    image, labels, pose = create_figure(4)
    probabilities = create_probabilities(labels)
    u = build_graph(image, probabilities, pose).solve(0.05)[: labels.size]
    expected = refine(image, probabilities, pose)
    np.testing.assert_allclose(expected.reshape(7, -1).T, u / u.sum(1, keepdims=True), atol=1e-6)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: refine(image, probabilities, pose), range(8)):
            np.testing.assert_array_equal(result, expected)


def test_unreachable_tolerance_raises():
    with pytest.raises(ValueError, match="too small for float32"):
        build_graph(*create_noise(0, 9, 9, 2)).solve(1e-12)
