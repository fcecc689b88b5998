"""Metrics of body parts and of people."""
