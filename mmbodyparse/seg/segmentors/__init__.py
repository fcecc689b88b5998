"""Segmentors and test-time augmentation."""
