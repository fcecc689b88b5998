"""Pose datasets and transforms."""
