"""The result of parsing one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.graph import BoneTable, PartMaps, compute_label_map
from mmbodyparse.inference.ownership import find_nearest_bones, find_side_bones
from mmbodyparse.inference.people import People
from mmbodyparse.structures.names import normalize_name


@dataclass(frozen=True, eq=False)
class ParseResult:
    """The body parts and the N people of one image.

    Maps and coordinates refer to the upright input image. Maps are computed on first access, so a
    large image costs only the memory of those that are read. In a still image the most prominent
    person comes first.

    Attributes:
        working_probabilities: (C,h,w) float32, at the resolution at which the image was parsed.
        people: The people, at that resolution.
        size: (H,W) of the input image.
        classes: The name of each class id.
        palette: The RGB color of each class id.
        bones: The classes that each bone allows.

    Example:
        >>> result = BodyParser()("photo.jpg")
        >>> result.mask("lower_arm", side="left", person=result.identities[0])
    """

    working_probabilities: np.ndarray = field(repr=False)
    people: People = field(repr=False)
    size: tuple[int, int]
    classes: Sequence[str]
    palette: Sequence[Sequence[int]] = field(repr=False)
    bones: BoneTable = field(repr=False)

    @property
    def _scale(self) -> np.ndarray:
        return np.divide(self.size, self.people.image_size)[::-1]

    @cached_property
    def labels(self) -> np.ndarray:
        """(H,W) uint8 class ids."""
        return compute_label_map(self.working_probabilities, self.size)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(C,H,W) float32 class probabilities."""
        resized = np.empty((len(self.working_probabilities), *self.size), np.float32)
        for source, target in zip(self.working_probabilities, resized, strict=True):
            cv2.resize(source, self.size[::-1], target)
        return resized

    @cached_property
    def poses(self) -> np.ndarray:
        """(N,14,3) float32 x, y and score of each joint, in LSP order."""
        poses = self.people.poses.copy()
        poses[..., :2] = poses[..., :2] * self._scale + (self._scale - 1) / 2
        return poses

    @property
    def scores(self) -> np.ndarray:
        """(N,) float32 confidence of each person, in [0, 1]."""
        return self.people.scores

    @property
    def identities(self) -> np.ndarray:
        """(N,) each person's value in `person_ids`: 1 to N, or their track in a video."""
        return self.people.identities

    @cached_property
    def part_maps(self) -> PartMaps | None:
        """The pose model's part probabilities in each person's box, if it predicts any."""
        maps = self.people.part_maps
        return maps and maps._replace(boxes=maps.boxes * np.tile(self._scale, 2))

    @cached_property
    def person_ids(self) -> np.ndarray:
        """(H,W) int32: the identity of the person that each body pixel belongs to, or 0."""
        owners = self.people.compute_owner_map(self.people.image_size)
        owners = cv2.resize(owners, self.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        owners *= self.labels > 0
        return np.append(0, self.identities).astype(np.int32)[owners]

    @cached_property
    def _windows(self) -> np.ndarray:
        """(N,4) integer boxes, outside of which a person has no pixel."""
        boxes = np.ceil(self.people.ownership_boxes - 0.5) * np.tile(self._scale, 2)
        boxes = np.column_stack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
        return boxes.clip(0, np.tile(self.size[::-1], 2)).astype(int)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(N,4) float32 x0, y0, x1, y1 around each person's pixels in `person_ids`.

        The whole image is (0, 0, W, H). A person with no pixel keeps their search box.
        """
        boxes = self._windows.astype(np.float32)
        for index, (x0, y0, x1, y1) in enumerate(self._windows):
            mask = self.person_ids[y0:y1, x0:x1] == self.identities[index]
            if mask.any():
                x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
                boxes[index] = x0 + x, y0 + y, x0 + x + width, y0 + y + height
        return boxes

    def mask(
        self,
        *parts: str,
        side: Literal["left", "right"] | None = None,
        person: int | None = None,
    ) -> np.ndarray:
        """Select body pixels by class, side and person.

        Args:
            *parts: Names from `classes`. By default every class but the background.
            side: Only the limbs on the person's own left or right. A pixel that belongs to no
                person has no side.
            person: Only the pixels of this value of `identities`.

        Returns:
            (H,W) bool.
        """
        is_selected = self._select_classes(parts)
        if person is not None and person not in self.identities:
            raise InputError(f"person must be one of {self.identities.tolist()}; got {person!r}.")
        if side is not None:
            return self._compute_side_mask(is_selected, side, person)
        mask = is_selected[self.labels]
        return mask if person is None else mask & (self.person_ids == person)

    def _select_classes(self, parts: Sequence[str]) -> np.ndarray:
        """Return (C,) bool."""
        names = [normalize_name(name) for name in self.classes]
        for part in parts:
            if not isinstance(part, str) or normalize_name(part) not in names:
                raise InputError(f"Unknown part {part!r}; the classes are {list(self.classes)}.")
        if not parts:
            return np.arange(len(names)) > 0
        return np.isin(names, [normalize_name(part) for part in parts])

    def _compute_side_mask(
        self, is_selected: np.ndarray, side: str, person: int | None
    ) -> np.ndarray:
        if side not in ("left", "right"):
            raise InputError(f"side must be 'left', 'right' or None; got {side!r}.")
        allowed, is_on_side = self.bones.allowed_classes, find_side_bones(side)
        is_limb = allowed[find_side_bones("left") | find_side_bones("right")].any(axis=0)
        if not (is_selected & is_limb).any():
            limbs = np.array(self.classes)[is_limb].tolist()
            raise InputError(f"side={side!r} needs a limb among the parts; the limbs are {limbs}.")
        is_selected = is_selected & allowed[is_on_side].any(axis=0)
        mask = np.zeros(self.size, bool)
        for index, (x0, y0, x1, y1) in enumerate(self._windows):
            if person in (None, self.identities[index]):
                is_owned = self.person_ids[y0:y1, x0:x1] == self.identities[index]
                y, x = np.nonzero(is_owned & is_selected[self.labels[y0:y1, x0:x1]])
                y, x = y + y0, x + x0
                nearest = find_nearest_bones(x, y, self.labels[y, x], self.poses[index], self.bones)
                mask[y, x] = is_on_side[nearest]
        return mask
