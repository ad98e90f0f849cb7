"""What the processor and the OpenMP runtime offer."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #endif
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define has_avx2() (HAS("avx2") && HAS("fma"))
    #define has_avx512() (HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw"))
    """
    int omp_get_max_threads()
    bint has_avx2()
    bint has_avx512()


def openmp_threads():
    return omp_get_max_threads()


def instruction_sets():
    """The kernel builds that this processor can run, fastest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["plain"]
