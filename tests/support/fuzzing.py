"""Seeded Hypothesis settings, and a strategy that corrupts a file's bytes."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

# The autouse fixture only changes the working directory, so examples may share it.
SEEDED = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@st.composite
def corrupt_bytes(draw, data):
    """Replace a short range of `data`, or its end, by up to four arbitrary bytes."""
    start = draw(st.integers(0, len(data)))
    length = draw(st.sampled_from([0, 1, 4, len(data)]))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + length :]
