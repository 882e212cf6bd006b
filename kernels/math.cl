/* erf and tanh as odd rational functions without branches, fitted for least relative error: under 1e-6 in float. Past
 * the fitted range they are exactly 1 or -1. */

#define SATURATED(n, x, limit, y) CHOOSE(x > limit, (float##n)1, CHOOSE(x < -limit, (float##n)(-1), y))

#define SIGMOIDS(lanes, n)                                                                                             \
  INLINE float##n erf_##lanes(float##n x) {                                                                            \
    const float##n z = x * x;                                                                                          \
    const float##n p =                                                                                                 \
        ((((2.0664701e-06f * z + 0.00028506274f) * z + 0.00373836799f) * z + 0.0526681509f) * z + 0.189667328f) * z +  \
        1.12837915f;                                                                                                   \
    const float##n q =                                                                                                 \
        ((((3.82700162e-05f * z + 0.00115738157f) * z + 0.0149143211f) * z + 0.113819168f) * z + 0.501421075f) * z +   \
        1.0f;                                                                                                          \
    return SATURATED(n, x, 3.7f, divide_##lanes(x * p, q));                                                            \
  }                                                                                                                    \
  INLINE float##n tanh_##lanes(float##n x) {                                                                           \
    const float##n z = x * x;                                                                                          \
    const float##n p =                                                                                                 \
        (((1.33547158e-08f * z + 2.06091262e-05f) * z + 0.003495591f) * z + 0.133810281f) * z + 0.999999979f;          \
    const float##n q = (((7.7765819e-07f * z + 0.000328563937f) * z + 0.0258769933f) * z + 0.467143437f) * z + 1.0f;   \
    return SATURATED(n, x, 7.5f, divide_##lanes(x * p, q));                                                            \
  }
EACH_WIDTH(SIGMOIDS)
