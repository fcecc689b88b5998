"""Readers for images, video, masks and keypoints, and the atomic writer."""
