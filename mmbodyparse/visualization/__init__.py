"""Overlays, legends and contact sheets."""
