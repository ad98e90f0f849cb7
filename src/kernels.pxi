# Everything that is compiled once per instruction set.

from cython cimport final, floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, exp, fabs, log, log1p
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from llpfast._runtime import address

cdef extern from "simd.h" nogil:
    enum: VECTOR_BYTES
    ctypedef void flat_void
    ctypedef struct f64x1:
        pass
    ctypedef struct f64x2:
        pass
    ctypedef struct f64x4:
        pass
    ctypedef struct f64xN:
        pass
    ctypedef struct f32x1:
        pass
    ctypedef struct f32x2:
        pass
    ctypedef struct f32x4:
        pass
    ctypedef struct f32x8:
        pass
    ctypedef struct f32xN:
        pass
    f64xN lanes_widen(const float* floats)
    f64x2 lanes_pair(double first, double second)
    double lanes_get(f64xN a, int i)
    void lanes_clear(...)
    void lanes_add(...)
    void lanes_add_scaled(...)
    void prefetch "__builtin_prefetch"(const void* address)
    void touch(const char* address)
    double log_positive(double x)
    # These take float or double, and the first two return the same.
    double exp_negative(...)
    double run_sum(...)
    void run_fill(...)

include "vectors.pxi"
include "products.pxi"
include "thin.pxi"
include "bag_pass.pxi"
include "row_pass.pxi"
