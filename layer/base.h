// Compiler attributes and atomic operations that every module uses.
#ifndef CLTAP_BASE_H
#define CLTAP_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))
#ifdef _WIN32
#define HIDDEN
#define EXPORT __declspec(dllexport)
#else
// Marks the declaration of a variable, so that it is addressed directly and not through the GOT.
#define HIDDEN __attribute__((visibility("hidden")))
#define EXPORT __attribute__((visibility("default")))
#endif
// The initial-exec model makes an access one load, and never allocates.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define LOAD_RELAXED(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define LOAD_ACQUIRE(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE_RELAXED(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)
#define STORE_RELEASE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
// For two threads that each store to one variable and then load the other's.
#define LOAD_ORDERED(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE_ORDERED(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ADD_AND_FETCH(variable, value) __atomic_add_fetch(&(variable), value, __ATOMIC_ACQ_REL)
#define FETCH_AND_OR(variable, bits) __atomic_fetch_or(&(variable), bits, __ATOMIC_ACQ_REL)
#define FETCH_AND_CLEAR(variable, bits) __atomic_fetch_and(&(variable), ~(bits), __ATOMIC_ACQ_REL)
#define EXCHANGE(variable, value) __atomic_exchange_n(&(variable), value, __ATOMIC_ACQ_REL)
// On failure, stores the current value in the variable `expected`.
#define COMPARE_AND_SWAP(variable, expected, value)                                                                    \
  __atomic_compare_exchange_n(&(variable), &(expected), value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

// 2^64 divided by the golden ratio. The high bits of a product with it are a good hash.
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL

#define MICROSECOND 1000ULL
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

enum { CACHE_LINE_SIZE = 64 };

#endif
