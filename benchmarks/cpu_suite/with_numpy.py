"""Each entry as vectorised NumPy, with its parameters and in its dtypes."""

import numpy as np

f32 = np.float32


def saxpy(a, xs, ys):
    return a * xs + ys


def stencil(u, alpha):
    out, inside = u.copy(), u[1:-1, 1:-1]
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    out[1:-1, 1:-1] += alpha * (around - 4 * inside)
    return out


def jacobi(u, alpha, steps):
    for _ in range(steps):
        u = stencil(u, alpha)
    return u


def _normal_cdf(x):
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    series = t * (0.31938153 + t * (-0.356563782 + t * series))
    tail = series * np.exp(-0.5 * x * x) / f32(np.sqrt(2 * np.pi))
    return np.where(x > 0, 1 - tail, tail)


def black_scholes(spots, strikes, years, rate, volatility):
    deviation = volatility * np.sqrt(years)
    d1 = (np.log(spots / strikes) + (rate + 0.5 * volatility**2) * years) / deviation
    discounted = strikes * np.exp(-rate * years)
    calls = spots * _normal_cdf(d1) - discounted * _normal_cdf(d1 - deviation)
    return calls, calls - spots + discounted


def conjugate_gradient(diagonal, b, tolerance, limit):
    x, r, p, rr = np.zeros_like(b), b.copy(), b, b @ b
    for _ in range(limit):
        if rr <= tolerance * tolerance:
            break
        ap = diagonal * p
        ap[1:] -= p[:-1]
        ap[:-1] -= p[1:]
        alpha = rr / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rr, previous = r @ r, rr
        p = r + rr / previous * p
    return x


def kmeans(points, centres, rounds):
    xs, ys = np.ascontiguousarray(points.T)

    def nearest():
        return ((xs[:, None] - centres[:, 0]) ** 2 + (ys[:, None] - centres[:, 1]) ** 2).argmin(1)

    for _ in range(rounds):
        labels, k = nearest(), len(centres)
        sums = np.stack([np.bincount(labels, axis, k) for axis in (xs, ys)], 1)
        counts = np.bincount(labels, minlength=k)[:, None]
        centres = np.where(counts == 0, centres, sums / np.maximum(counts, 1)).astype(f32)
    return centres, nearest().astype(np.int32)


def mandelbrot(width, height, corner, pitch, limit):
    """Points are dropped as they escape."""
    xs, ys = (corner[k] + np.arange(n, dtype=f32) * pitch for k, n in enumerate((width, height)))
    c = (xs + 1j * ys[:, None]).ravel()
    counts, live, z = np.full(c.size, limit, np.int32), np.arange(c.size), np.zeros_like(c)
    for count in range(limit):
        stays = z.real**2 + z.imag**2 <= 4
        counts[live[~stays]] = count
        live, c = live[stays], c[stays]
        z = z[stays] ** 2 + c
    return counts.reshape(height, width)


def max_segment_sum(xs):
    sums = np.cumsum(xs, dtype=np.int32)
    return (sums - np.minimum(np.minimum.accumulate(sums), 0)).max(initial=0)


def nbody(ps, vs, masses, dt, steps):
    for _ in range(steps):
        offsets = [axis - axis[:, None] for axis in np.ascontiguousarray(ps.T)]
        squared = offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2 + 0.05
        strength = masses / (squared * np.sqrt(squared))
        vs = vs + dt * np.stack([np.einsum("ij,ij->i", strength, d) for d in offsets], 1)
        ps = ps + dt * vs
    return ps, vs


def normalize(xs, epsilon):
    centred = xs - xs.mean()
    return centred * (1 / np.sqrt((centred * centred).mean() + epsilon))


def particles(swarm, world, steps):
    """Components are rows, since NumPy is slow along a dimension of three."""
    p, v = (np.ascontiguousarray(swarm[name].T) for name in ("position", "velocity"))
    life, drag = swarm["life"], world["drag"] / swarm["mass"]
    gravity, wind = f32([[0], [-9.81], [0]]), world["wind"][:, None]
    for _ in range(steps):
        expired = life == 0
        drifting = v + (gravity + (wind - v) * drag) * world["dt"]
        p = np.where(expired, 0, p + drifting * world["dt"])
        v[1] = 5
        v = np.where(expired, v, drifting)
        life = np.where(expired, world["lifetime"], life - 1)
    return {"position": p.T, "velocity": v.T, "mass": swarm["mass"], "life": life}


def run_length(xs):
    starts = np.flatnonzero(np.concatenate([[True], xs[1:] != xs[:-1]]))
    return xs[starts], np.diff(starts, append=len(xs)).astype(np.int32)


def shortest(costs, hops):
    distances = np.full(len(costs), 10**9, np.int32)
    distances[0] = 0
    for _ in range(hops):
        distances = np.minimum((costs + distances).min(1), 10**9)
    return distances


def softmax(logits):
    weights = np.exp(logits - logits.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    return weights


def spmv(offsets, columns, values, x):
    """No row is empty."""
    return np.add.reduceat(values * x[columns], offsets[:-1])
