"""Pose heads."""
