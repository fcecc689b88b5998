"""Person tracking in video: stable identities, smoothed joints and smoothed ownership."""

from dataclasses import dataclass, replace

import numpy as np

from mmbodyparse.errors import InputError

from .ownership import resample_map
from .people import MIN_JOINT_SCORE, People, compute_pose_extents, compute_pose_similarity

_MIN_SIMILARITY = 0.2
_CONFIRMATION_FRAMES = 3  # for a new person on pixels that belonged to somebody else
_MAX_EXTRAPOLATION_TIME = 0.2  # seconds for which an undetected person keeps their pixels
_MIN_VISIBLE_FRACTION = 0.6  # of an undetected person's last area
# Above a half, so that the earlier frames outweigh one frame of equally confident logits.
_OWNERSHIP_MOMENTUM = 0.6
_MAX_LOGIT = 4.0


@dataclass
class _Track:
    """One person. `identity` is 0 until the track is confirmed."""

    person: People
    detected_box: np.ndarray  # (4,) the last ownership box before smoothing
    velocity: np.ndarray  # (K,2) in pixels a frame
    area: int  # body cells at the last detection
    identity: int = 0
    detected_frames: int = 1
    missed_frames: int = 0

    def compute_shift(self) -> np.ndarray:
        """Return the expected motion (2,) from the last detection to the current frame."""
        weights = self.person.poses[0, :, 2].clip(0) + 1e-6
        return np.average(self.velocity, axis=0, weights=weights) * (self.missed_frames + 1)

    def predict_person(self) -> People:
        """Return the last detection, moved to its expected position in the current frame."""
        person, shift = self.person, self.compute_shift().astype(np.float32)
        maps, box_shift = person.part_maps, np.tile(shift, 2)
        return replace(
            person,
            poses=person.poses + np.pad(shift, (0, 1)),
            ownership_boxes=person.ownership_boxes + box_shift,
            part_maps=maps and maps._replace(boxes=maps.boxes + box_shift),
        )


class PersonTracker:
    """Matches each frame's people to the earlier ones, by their poses and masks.

    Joints pass through a One Euro filter (Casiez et al. 2012). Three rules keep a pixel from
    changing its identity for a single frame: ownership maps are averaged over time; a person whom
    the detector misses is extrapolated while the parser still finds a body there; and a new person
    on another's pixels is returned only from their third consecutive frame.

    Args:
        fps: Frames a second.
        min_cutoff: The filter's cutoff frequency for a joint at rest, in Hz. Lower is smoother.
        speed_coefficient: Hz added for each pose extent a second of speed. Higher lags less.
        track_timeout: Seconds for which a person who has disappeared keeps their identity.
    """

    def __init__(
        self,
        fps: float = 25.0,
        min_cutoff: float = 1.5,
        speed_coefficient: float = 15.0,
        track_timeout: float = 1.0,
    ) -> None:
        if not 0 < fps < np.inf:
            raise InputError(f"fps must be positive and finite; got {fps}.")
        self.fps, self.track_timeout = fps, track_timeout
        self.min_cutoff, self.speed_coefficient = min_cutoff, speed_coefficient
        self._tracks: list[_Track] = []
        self._identity_count = 0

    def track_people(self, people: People) -> People:
        """Advance by one frame.

        Args:
            people: The people detected in the next frame.

        Returns:
            The confirmed ones, in the same order, then the extrapolated ones. Identities count
            from 1 and are never reused.
        """
        predicted = people.with_people([track.predict_person() for track in self._tracks])
        masks, predicted_masks = people.compute_masks(), predicted.compute_masks()
        matches = self._match_tracks(people, masks, predicted, predicted_masks)

        extrapolated, is_claimed = [], np.zeros(masks.shape[1], bool)
        for index, track in enumerate(self._tracks):
            if index not in matches.values():
                track.missed_frames += 1
                if not self._is_still_visible(track, predicted_masks[index].sum()):
                    continue
                extrapolated.append((track, predicted.take_rows([index])))
            if track.identity:
                is_claimed |= predicted_masks[index]

        detected = []
        for index, mask in enumerate(masks):
            person = people.take_rows([index])
            if index in matches:
                track = self._tracks[matches[index]]
                self._update_track(track, person, predicted.take_rows([matches[index]]), mask.sum())
            else:
                velocity = np.zeros_like(person.poses[0, :, :2])
                track = _Track(person, person.ownership_boxes[0], velocity, mask.sum())
                self._tracks.append(track)
            is_separate = is_claimed[mask].sum() <= mask.sum() / 2
            if not track.identity and (
                is_separate or track.detected_frames >= _CONFIRMATION_FRAMES
            ):
                self._identity_count += 1
                track.identity = self._identity_count
            if track.identity:
                detected.append((track, track.person))

        timeout_frames = max(self.track_timeout * self.fps, 1)
        self._tracks = [
            track
            for track in self._tracks
            if track.missed_frames <= (timeout_frames if track.identity else 0)
        ]
        visible = detected + extrapolated
        identities = np.array([track.identity for track, _ in visible], np.int64)
        return replace(people.with_people([person for _, person in visible]), identities=identities)

    def _match_tracks(
        self, people: People, masks: np.ndarray, predicted: People, predicted_masks: np.ndarray
    ) -> dict[int, int]:
        """Return the track index of each person index that has one."""
        if not (len(people) and len(predicted)):
            return {}
        from scipy.optimize import linear_sum_assignment  # slow to import; only video needs it

        intersections = masks.astype(np.float32) @ predicted_masks.T.astype(np.float32)
        unions = masks.sum(axis=1)[:, None] + predicted_masks.sum(axis=1) - intersections
        # The wide Gaussian and the masks still match a person whose limbs are wrong in one frame.
        terms = [compute_pose_similarity(people.poses, predicted.poses, s) for s in (0.1, 0.4)]
        similarities = np.mean([*terms, intersections / unions.clip(1)], axis=0)
        similarities[similarities < _MIN_SIMILARITY] = 0
        similarities *= [1 if track.identity else 0.5 for track in self._tracks]
        pairs = zip(*linear_sum_assignment(similarities, maximize=True), strict=True)
        return {int(row): int(column) for row, column in pairs if similarities[row, column] > 0}

    def _is_still_visible(self, track: _Track, area: int) -> bool:
        max_frames = min(max(_MAX_EXTRAPOLATION_TIME * self.fps, 1), track.detected_frames)
        is_recent = track.identity > 0 and track.missed_frames <= max_frames
        return is_recent and area > _MIN_VISIBLE_FRACTION * track.area

    def _update_track(self, track: _Track, person: People, predicted: People, area: int) -> None:
        box, previous_box = person.ownership_boxes[0], track.detected_box
        previous_box = previous_box + np.tile(track.compute_shift(), 2)
        union = np.append(np.minimum(box, previous_box)[:2], np.maximum(box, previous_box)[2:])
        shape = person.ownership_logits.shape[1:]
        previous, current = (
            resample_map(source.ownership_logits[0], source.ownership_boxes[0], union, shape)
            for source in (predicted, person)
        )
        momentum = _OWNERSHIP_MOMENTUM ** (track.missed_frames + 1)
        logits = momentum * previous.clip(-_MAX_LOGIT, _MAX_LOGIT)
        logits += (1 - momentum) * current.clip(-_MAX_LOGIT, _MAX_LOGIT)
        pose = self._filter_pose(track, person.poses[0])
        track.person = replace(
            person, poses=pose[None], ownership_logits=logits[None], ownership_boxes=union[None]
        )
        track.detected_box, track.area, track.missed_frames = box, area, 0
        track.detected_frames += 1

    def _filter_pose(self, track: _Track, pose: np.ndarray) -> np.ndarray:
        """Update the track's velocity, and return the smoothed `pose` (K,3)."""
        previous, frame_count = track.person.poses[0], track.missed_frames + 1

        def compute_gain(cutoff: np.ndarray | float) -> np.ndarray | float:
            return 1 / (1 + self.fps / (2 * np.pi * cutoff * frame_count))

        is_reliable = np.minimum(pose[:, 2:], previous[:, 2:]) >= MIN_JOINT_SCORE
        steps = pose[:, :2] - previous[:, :2]
        velocity = track.velocity + compute_gain(1.0) * (steps / frame_count - track.velocity)
        track.velocity = is_reliable * velocity
        speeds = np.linalg.norm(track.velocity, axis=1, keepdims=True) * self.fps
        cutoffs = self.min_cutoff + self.speed_coefficient * speeds / compute_pose_extents(
            pose[None]
        )
        gains = np.where(is_reliable, compute_gain(cutoffs), 1)
        return np.column_stack([previous[:, :2] + gains * steps, pose[:, 2]]).astype(np.float32)
