"""Arithmetic on complex integers. complex128 holds them exactly, since all are under 2⁵³."""

import numpy as np


def divide(z, n):
    return z.real // n + 1j * (z.imag // n)


def clamp(z, most):
    return np.clip(z.real, -most, most) + 1j * np.clip(z.imag, -most, most)


def nearest(z, b):
    return divide(z + (1 + 1j) * 2 ** (b - 1), 2**b)


def power(z):
    return z.real**2 + z.imag**2


def root(n):
    return np.floor(np.sqrt(n))
