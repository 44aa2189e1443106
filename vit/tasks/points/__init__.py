"""Classifying point clouds."""
