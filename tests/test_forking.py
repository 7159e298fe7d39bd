"""A child that is forked while another thread fits must be able to fit too."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Forking with threads is unsafe elsewhere.")

_START = """
import os, signal, sys, threading, time
import reweigh as rw
from reweigh import threads

def fit():
    data = {"y": [0, 1, 3, 5] * 3, "x": range(12), "g": [0, 1, 2] * 4}
    rw.fit("y ~ x + (1 | g)", data, family="binomial", trials=5, draws=400, seed=1).summary()

def in_a_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        work()
        os._exit(0)
    print(os.waitpid(child, 0)[1], flush=True)
"""


def exit_codes(script):
    done = subprocess.run([sys.executable, "-c", _START + script], capture_output=True, text=True, timeout=200)
    return done.stdout.split()


def test_forks_during_fits_from_the_first_on():
    script = """
def keep_fitting():
    while True:
        fit()

threading.Thread(target=keep_fitting, daemon=True).start()
while "pandas" not in sys.modules:
    time.sleep(0.001)
for _ in range(8):
    in_a_child(fit)
os._exit(0)
"""
    assert exit_codes(script) == ["0"] * 8


def test_a_child_gets_back_what_another_thread_held():
    script = """
import numpy, threadpoolctl

def counts():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

def hold():
    with threads.single_threaded_blas(), threads._limit._lock:
        is_held.set()
        threading.Event().wait()

def check():
    with threads.single_threaded_blas():
        assert counts() == {1}
    assert counts() == {2}

threadpoolctl.threadpool_limits(2)
is_held = threading.Event()
threading.Thread(target=hold, daemon=True).start()
is_held.wait()
in_a_child(check)
"""
    assert exit_codes(script) == ["0"]
