/* Read before each source by msvc.py. MinGW's headers stand in for Microsoft's and need GCC's
 * dialect, so they all come first. What follows them sees the macros of Microsoft's compilers. */
#define _Dcomplex double _Complex
#define _Fcomplex float _Complex
#define _Lcomplex long double _Complex
#include <float.h>
#include <immintrin.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef PLAIN_C /* where the names that these define are free for other uses */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <complex.h>
#include <malloc.h>
#include <process.h>
#include <signal.h>
#include <windows.h>
#endif

/* Clang's <intrin.h> clashes with MinGW's. */
#define __INTRIN_H
void __cpuid(int[4], int);
void __cpuidex(int[4], int, int);

#undef __forceinline
#undef __GNUC__
#ifdef AS_CL_EXE
#undef __clang__
#undef __x86_64__
#pragma clang poison __attribute__ __typeof__ __asm__ __int128 __restrict__ _Atomic ssize_t
#pragma clang poison __builtin_expect __builtin_prefetch __builtin_cpu_supports __builtin_clz
#pragma clang poison __builtin_ctz __builtin_mul_overflow __builtin_unreachable aligned_alloc
#endif
