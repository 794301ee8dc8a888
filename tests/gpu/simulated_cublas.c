/* A stand-in for libcublas. Each function hands its words to the one of that name in simulated_cublas.py. */
#include <stdint.h>

extern void* (*sim_find)(const char* name);

#define MANY(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p, T q, T r, T s, T t, T u, T v, T w
#define FEW(T) T a, T b, T c
#define FORWARD(name, WORDS) \
    int name(WORDS(uint64_t)) { return ((int (*)(WORDS(uint64_t)))sim_find(#name))(WORDS()); }

FORWARD(cublasCreate_v2, FEW)
FORWARD(cublasSetMathMode, FEW)
FORWARD(cublasSetStream_v2, FEW)
FORWARD(cublasSetWorkspace_v2, FEW)
FORWARD(cublasGemmStridedBatchedEx, MANY)
