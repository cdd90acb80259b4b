"""Tuning runs and their trials."""
