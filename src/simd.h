/* Vector types and the few operations on them that Cython cannot spell. GCC and Clang. */
#include <stdint.h>
#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "llpfast's kernels need a little-endian processor"
#endif

#ifdef __AVX512F__
#define VECTOR_BYTES 64
#else
#define VECTOR_BYTES 32
#endif

typedef double f64x1;
typedef double f64x2 __attribute__((vector_size(16), aligned(8), may_alias));
typedef double f64x4 __attribute__((vector_size(32), aligned(8), may_alias));
typedef double f64xN __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef float f32xN __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef float f32_half __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));

#ifdef __AVX512F__
#define lanes_widen(floats) _mm512_cvtps_pd(_mm256_loadu_ps(floats))
#elif defined __AVX2__
#define lanes_widen(floats) _mm256_cvtps_pd(_mm_loadu_ps(floats))
#else
#define lanes_widen(floats) __builtin_convertvector(*(const f32_half *)(floats), f64xN)
#endif
#define touch(address) ((void)*(volatile const char *)(address))
#define lanes_get(a, i) ((a)[i])
#define lanes_clear(a) ((a) = (__typeof__(a)){0})
#define lanes_add(a, b) ((a) += (b))
#define lanes_add_scaled(a, b, scale) ((a) += (b) * (scale))

/* exp(x) for x <= 0 to about one ulp, floored at exp(-700). Branch-free, so that loops over it vectorise. */
static inline double exp_negative(double x) {
    const double rounder = 0x1.8p52;
    x = x < -700.0 ? -700.0 : x;
    double shifted = x * 0x1.71547652b82fep0 + rounder, n = shifted - rounder;
    double r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    double series = 1.0 / 479001600;
    series = series * r + 1.0 / 39916800;
    series = series * r + 1.0 / 3628800;
    series = series * r + 1.0 / 362880;
    series = series * r + 1.0 / 40320;
    series = series * r + 1.0 / 5040;
    series = series * r + 1.0 / 720;
    series = series * r + 1.0 / 120;
    series = series * r + 1.0 / 24;
    series = series * r + 1.0 / 6;
    series = series * r + 0.5;
    series = series * r + 1.0;
    series = series * r + 1.0;
    uint64_t bits;
    double power;
    memcpy(&bits, &shifted, 8);
    bits = (bits + 1023) << 52;
    memcpy(&power, &bits, 8);
    return series * power;
}
