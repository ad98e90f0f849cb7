"""What the processor and the OpenMP runtime offer."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.parallel cimport prange

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #define omp_set_num_threads(n)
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
    void omp_set_num_threads(int n)
    bint has_avx2()
    bint has_avx512()


def openmp_threads():
    return omp_get_max_threads()


def set_openmp_threads(int n_threads):
    omp_set_num_threads(max(n_threads, 1))


def instruction_sets():
    """The kernel builds that this processor can run, fastest first."""
    return ["avx512"] * has_avx512() + ["avx2"] * has_avx2() + ["plain"]


def address(array):
    """Where an array's data starts; `array.ctypes.data` takes longer than a small product."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef size_t start = <size_t>view.buf
    PyBuffer_Release(&view)
    return start


def parallel_for(function, Py_ssize_t n_tasks, int n_threads):
    """Call `function(task)` for each task on OpenMP's threads; it should release the GIL for its work.

    A second pool of Python or BLAS threads would compete with OpenMP's, which spin between kernels.
    """
    cdef Py_ssize_t task
    errors = []
    for task in prange(n_tasks, nogil=True, schedule="dynamic", num_threads=n_threads):
        with gil:
            _attempt(function, task, errors)
    if errors:
        raise errors[0]


cdef void _attempt(function, Py_ssize_t task, list errors) noexcept:
    try:
        if not errors:
            function(task)
    except BaseException as error:
        errors.append(error)
