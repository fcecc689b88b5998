"""A replacement of `BodyParser` that needs no model: it reads the labels from the image."""

from copy import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
from crowds import BONES, make_crowd, make_result

from mmbodyparse.inference.people import People

CROWD = make_crowd([(0, 0), (96, 4)], size=(104, 192))
JOINT_SCORES = np.linspace(0.05, 0.95, 14)


def make_image(shift=0):
    """Return a gray RGB image whose level is 30 times the class id of `CROWD`."""
    return np.dstack([np.roll(CROWD.labels, shift, axis=1) * np.uint8(30)] * 3)


class StubParser:
    """Finds the people of `CROWD` in each image of its size, and nobody in any other."""

    device = "cpu"

    def __init__(self, pose=True, **options):
        self.pose, self.options, self.frame_rates, self.image_count = pose, options, [], 0

    def __call__(self, image):
        self.image_count += 1
        labels = (image[..., 0] / 30).round().clip(0, 6).astype(np.uint8)
        people = People.create_empty()
        if self.pose and labels.shape == CROWD.labels.shape:
            people = People.from_poses(CROWD.poses, labels, BONES)
            people.poses[..., 2] = JOINT_SCORES
        return make_result(labels, people)

    def generate_predictions(self, images):
        return (SimpleNamespace(build_result=partial(copy, self(image))) for image in images)

    def stream(self, images, fps=None):
        self.frame_rates.append(fps)
        return (self(image) for image in images)
