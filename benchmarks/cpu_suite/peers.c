/* The plain loops that a C programmer would write. Results go to arrays that already exist. */
#include <math.h>

void saxpy(int n, float a, const float *restrict xs, const float *restrict ys, float *restrict out) {
    for (int i = 0; i < n; i++) out[i] = a * xs[i] + ys[i];
}

void sum(int n, const float *restrict xs, float *restrict out) {
    float total = 0;
    for (int i = 0; i < n; i++) total += xs[i];
    *out = total;
}

void stencil(int h, int w, const float *restrict u, float alpha, float *restrict out) {
    for (long y = 0; y < h; y++) {
        const float *row = u + y * w;
        float *to = out + y * w;
        if (y == 0 || y == h - 1) {
            for (int x = 0; x < w; x++) to[x] = row[x];
            continue;
        }
        to[0] = row[0];
        for (int x = 1; x < w - 1; x++)
            to[x] = row[x] + alpha * (row[x - w] + row[x + w] + row[x - 1] + row[x + 1] - 4 * row[x]);
        to[w - 1] = row[w - 1];
    }
}

static inline float normal_cdf(float x) {
    float t = 1 / (1 + 0.2316419f * fabsf(x));
    float series = t * (0.31938153f + t * (-0.356563782f + t * (1.781477937f
                 + t * (-1.821255978f + t * 1.330274429f))));
    float tail = series * expf(-0.5f * x * x) / sqrtf(2 * (float)M_PI);
    return x > 0 ? 1 - tail : tail;
}

void black_scholes(int n, const float *restrict spots, const float *restrict strikes,
                   const float *restrict years, float rate, float volatility,
                   float *restrict calls, float *restrict puts) {
    for (int i = 0; i < n; i++) {
        float deviation = volatility * sqrtf(years[i]);
        float drift = (rate + 0.5f * volatility * volatility) * years[i];
        float d1 = (logf(spots[i] / strikes[i]) + drift) / deviation;
        float discounted = strikes[i] * expf(-rate * years[i]);
        calls[i] = spots[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - deviation);
        puts[i] = calls[i] - spots[i] + discounted;
    }
}

void mandelbrot(int width, int height, const float *corner, float pitch, int limit,
                int *restrict counts) {
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++) {
            float cx = corner[0] + x * pitch, cy = corner[1] + y * pitch, zx = 0, zy = 0;
            int count = 0;
            for (; count < limit && zx * zx + zy * zy <= 4; count++) {
                float next = zx * zx - zy * zy + cx;
                zy = 2 * zx * zy + cy;
                zx = next;
            }
            counts[y * width + x] = count;
        }
}

/* One step. Positions and velocities are [n][3], as NumPy has them. */
void nbody(int n, const float *restrict ps, const float *restrict vs, const float *restrict masses,
           float dt, float *restrict new_ps, float *restrict new_vs) {
    for (int i = 0; i < n; i++) {
        float ax = 0, ay = 0, az = 0;
        for (int j = 0; j < n; j++) {
            float dx = ps[3 * j] - ps[3 * i];
            float dy = ps[3 * j + 1] - ps[3 * i + 1];
            float dz = ps[3 * j + 2] - ps[3 * i + 2];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.05f);
            float strength = masses[j] * inverse * inverse * inverse;
            ax += dx * strength, ay += dy * strength, az += dz * strength;
        }
        float pull[3] = {ax, ay, az};
        for (int k = 0; k < 3; k++) {
            new_vs[3 * i + k] = vs[3 * i + k] + pull[k] * dt;
            new_ps[3 * i + k] = ps[3 * i + k] + new_vs[3 * i + k] * dt;
        }
    }
}
