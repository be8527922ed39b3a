"""The loops of `peers.c` under plain `numba.njit`, with the same parameters and in `float32`."""

import numpy as np
from numba import njit

f32 = np.float32


@njit
def saxpy(n, a, xs, ys, out):
    for i in range(n):
        out[i] = a * xs[i] + ys[i]


@njit
def sum(n, xs, out):
    total = f32(0)
    for i in range(n):
        total += xs[i]
    out[()] = total


@njit
def stencil(h, w, u, alpha, out):
    out[0], out[-1] = u[0], u[-1]
    for y in range(1, h - 1):
        out[y, 0], out[y, w - 1] = u[y, 0], u[y, w - 1]
        for x in range(1, w - 1):
            around = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
            out[y, x] = u[y, x] + alpha * (around - f32(4) * u[y, x])


@njit
def normal_cdf(x):
    t = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    series = t * (f32(0.31938153) + t * (f32(-0.356563782) + t * series))
    tail = series * np.exp(f32(-0.5) * x * x) / f32(np.sqrt(2 * np.pi))
    return f32(1) - tail if x > 0 else tail


@njit
def black_scholes(n, spots, strikes, years, rate, volatility, calls, puts):
    for i in range(n):
        deviation = volatility * np.sqrt(years[i])
        drift = (rate + f32(0.5) * volatility * volatility) * years[i]
        d1 = (np.log(spots[i] / strikes[i]) + drift) / deviation
        discounted = strikes[i] * np.exp(-rate * years[i])
        calls[i] = spots[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - deviation)
        puts[i] = calls[i] - spots[i] + discounted


@njit
def mandelbrot(width, height, corner, pitch, limit, counts):
    for y in range(height):
        for x in range(width):
            cx, cy = corner[0] + f32(x) * pitch, corner[1] + f32(y) * pitch
            zx, zy, count = f32(0), f32(0), 0
            while count < limit and zx * zx + zy * zy <= 4:
                zx, zy, count = zx * zx - zy * zy + cx, f32(2) * zx * zy + cy, count + 1
            counts[y, x] = count


@njit
def nbody(n, ps, vs, masses, dt, new_ps, new_vs):
    for i in range(n):
        ax, ay, az = f32(0), f32(0), f32(0)
        for j in range(n):
            dx, dy, dz = ps[j, 0] - ps[i, 0], ps[j, 1] - ps[i, 1], ps[j, 2] - ps[i, 2]
            inverse = f32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + f32(0.05))
            strength = masses[j] * inverse * inverse * inverse
            ax, ay, az = ax + dx * strength, ay + dy * strength, az + dz * strength
        for k, pull in enumerate((ax, ay, az)):
            new_vs[i, k] = vs[i, k] + pull * dt
            new_ps[i, k] = ps[i, k] + new_vs[i, k] * dt
