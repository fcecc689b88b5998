"""The parsing pipeline: network runtimes, person detection, pixel ownership and tracking."""
