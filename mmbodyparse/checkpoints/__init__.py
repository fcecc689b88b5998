"""Checkpoint loading, validation and packed weights."""
