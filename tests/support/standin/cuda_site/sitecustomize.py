"""Gives a child process a GPU as it starts."""

from tests.support.standin import device

device.install("cuda")
