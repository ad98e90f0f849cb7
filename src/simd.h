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

#define VECTOR(type, bytes) type __attribute__((vector_size(bytes), aligned(sizeof(type)), may_alias))
typedef double f64x1;
typedef VECTOR(double, 16) f64x2;
typedef VECTOR(double, 32) f64x4;
typedef VECTOR(double, VECTOR_BYTES) f64xN;
typedef float f32x1;
typedef VECTOR(float, 8) f32x2;
typedef VECTOR(float, 16) f32x4;
typedef VECTOR(float, 32) f32x8;
typedef VECTOR(float, VECTOR_BYTES) f32xN;
typedef VECTOR(float, VECTOR_BYTES / 2) f32_half;
typedef VECTOR(int32_t, VECTOR_BYTES) i32xN;

#ifdef __AVX512F__
#define lanes_widen(floats) _mm512_cvtps_pd(_mm256_loadu_ps(floats))
#elif defined __AVX2__
#define lanes_widen(floats) _mm256_cvtps_pd(_mm_loadu_ps(floats))
#else
#define lanes_widen(floats) __builtin_convertvector(*(const f32_half *)(floats), f64xN)
#endif
/* The return type of a function whose calls must all be inlined, so that their constant arguments fold. */
#define flat_void __attribute__((flatten, noinline)) void
#define touch(address) ((void)*(volatile const char *)(address))
#define lanes_pair(first, second) ((f64x2){first, second})
#define lanes_get(a, i) ((a)[i])
#define lanes_clear(a) ((a) = (__typeof__(a)){0})
#define lanes_add(a, b) ((a) += (b))
#define lanes_add_scaled(a, b, scale) ((a) += (b) * (scale))

/* A run of n numbers is summed or filled a whole vector at a time, so that a short run takes no branch. Both go up to
   a vector past its end. */
static const int32_t MASKS[32] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
#define RUNS(type, wide, narrow)                                                                          \
    static inline type run_sum_##type(const type *x, long n) {                                            \
        const long lanes = sizeof(wide) / sizeof(type);                                                   \
        wide total = {0};                                                                                 \
        for (const wide *v; v = (const wide *)x, n > 4 * lanes; n -= 4 * lanes, x += 4 * lanes)           \
            total += (v[0] + v[1]) + (v[2] + v[3]);                                                       \
        for (; n > lanes; n -= lanes, x += lanes) total += *(const wide *)x;                              \
        total += (wide)(*(const i32xN *)x & *(const i32xN *)(MASKS + 16 - n * (long)sizeof(type) / 4));   \
        narrow parts[sizeof(wide) / sizeof(narrow)];                                                      \
        memcpy(parts, &total, sizeof(wide));                                                              \
        for (unsigned i = 1; i < sizeof(wide) / sizeof(narrow); i++) parts[0] += parts[i];                \
        type sum = parts[0][0];                                                                           \
        for (unsigned i = 1; i < sizeof(narrow) / sizeof(type); i++) sum += parts[0][i];                  \
        return sum;                                                                                       \
    }                                                                                                     \
    static inline void run_fill_##type(type *x, long n, type value) {                                     \
        const long lanes = sizeof(wide) / sizeof(type);                                                   \
        do *(wide *)x = value - (wide){0}; while (x += lanes, (n -= lanes) > 0);                          \
    }
RUNS(float, f32xN, f32x4)
RUNS(double, f64xN, f64x2)

/* exp(x) for x <= 0 to about one ulp, floored at exp(lowest). Branch-free, so that loops over it vectorise. */
#define EXP_NEGATIVE(type, integer, mantissa, bias, lowest, degree, ln2_high, ln2_low)                    \
    static inline type exp_negative_##type(type x) {                                                      \
        const type rounder = (integer)3 << (mantissa - 1);                                                \
        x = x < lowest ? lowest : x;                                                                      \
        type shifted = x * (type)0x1.71547652b82fep0 + rounder, n = shifted - rounder, power;             \
        type r = x - n * ln2_high - n * ln2_low, series = INVERSE_FACTORIALS[degree];                     \
        for (int i = degree - 1; i >= 0; i--) series = series * r + (type)INVERSE_FACTORIALS[i];          \
        integer bits;                                                                                     \
        memcpy(&bits, &shifted, sizeof(type));                                                            \
        bits = (bits + bias) << mantissa;                                                                 \
        memcpy(&power, &bits, sizeof(type));                                                              \
        return series * power;                                                                            \
    }
static const double INVERSE_FACTORIALS[] = {
    1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
    1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
};
/* The float floor leaves room for a few more small factors above the slow subnormal range. */
EXP_NEGATIVE(float, uint32_t, 23, 127, -50.0f, 7, 0x1.62e4p-1f, 0x1.7f7d1cp-20f)
EXP_NEGATIVE(double, uint64_t, 52, 1023, -700.0, 12, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33)

/* log(x) for a positive, normal x, to about one ulp. Branch-free too. */
static inline double log_positive(double x) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
    uint64_t bits, biased;
    double exponent, series = 1.0 / 21;
    memcpy(&bits, &x, 8);
    biased = (bits + (one - root_half)) >> 52;
    bits += one - (biased << 52);
    memcpy(&x, &bits, 8);
    /* x is now between the roots of 1/2 and 2. The exponent is read as the low bits of 2^52, which AVX2 can do. */
    biased |= 0x4330000000000000;
    memcpy(&exponent, &biased, 8);
    double s = (x - 1) / (x + 1);
    for (int i = 19; i > 0; i -= 2) series = series * (s * s) + 1.0 / i;
    return (exponent - (0x1p52 + 1023)) * 0x1.62e42fefa39efp-1 + 2 * s * series;
}

#define BY_TYPE(name, x) _Generic(x, float: name##_float, double: name##_double)
#define exp_negative(x) BY_TYPE(exp_negative, x)(x)
#define run_sum(x, n) BY_TYPE(run_sum, *(x))(x, n)
#define run_fill(x, n, value) BY_TYPE(run_fill, *(x))(x, n, value)
