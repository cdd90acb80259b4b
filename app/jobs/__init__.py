"""Procrastinate's tasks, and the worker. Each tuning job and each nightly step is a Procrastinate job."""
