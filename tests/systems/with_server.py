#!/usr/bin/python3
"""Runs a command while $SAMPLES_URL serves tests/samples on the loopback address."""
import os
import subprocess
import sys

tests = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
sys.dont_write_bytecode = True
sys.path.insert(0, f"{tests}/judge")
from server import Server  # noqa: E402

with Server(f"{tests}/samples") as server:
    status = subprocess.call(sys.argv[1:], env={**os.environ, "SAMPLES_URL": server.url})
sys.exit(status)
