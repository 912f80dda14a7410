/* carolfi.h: tells the fault injector carolfi which buffers may take faults, and when.
 *
 *     CAROLFI_EXPOSE("w", w, rows, columns);      for faultSite = exposed
 *     CAROLFI_WINDOW_BEGIN();                     faults of every site fall only from here
 *     predict(w, batch);
 *     CAROLFI_WINDOW_END();                       to here
 *     CAROLFI_WITHDRAW("w");
 *
 * CAROLFI_EXPOSE(name, pointer, length...)
 *     Up to 8 lengths, in row-major order. They count scalars, also for an array such as float w[3][4].
 * CAROLFI_EXPOSE_AS(name, pointer, type, length...)
 *     With a type such as CAROLFI_BFLOAT16. The pointer is to elements of that size, to bytes or to void.
 * CAROLFI_EXPOSE_STRIDED(name, pointer, length, stride, ...)
 * CAROLFI_EXPOSE_STRIDED_AS(name, pointer, type, length, stride, ...)
 *     Up to 4 dimensions, with signed strides in bytes. The pointer is to element [0]...[0].
 *
 * Each is a statement, evaluates its arguments once and keeps errno. Outside a campaign it costs one refused system
 * call. With -DCAROLFI_DISABLE, and outside Linux, it only evaluates its arguments.
 *
 * A buffer that is freed, reallocated or unmapped, or whose function returns, is withdrawn for you. Withdraw it yourself
 * before it goes back to a pool of your own and, without -g, before its block ends. The compiler may use the initial
 * values of an object that is defined const, whatever its memory holds.
 *
 * Copyright (c) 2026 The carolfi contributors
 * SPDX-License-Identifier: MIT
 */
#ifndef CAROLFI_H
#define CAROLFI_H

/* DLPack's type code, times 256, plus the bits. */
enum {
    CAROLFI_INT8 = 0x008,
    CAROLFI_INT16 = 0x010,
    CAROLFI_INT32 = 0x020,
    CAROLFI_INT64 = 0x040,
    CAROLFI_UINT8 = 0x108,
    CAROLFI_UINT16 = 0x110,
    CAROLFI_UINT32 = 0x120,
    CAROLFI_UINT64 = 0x140,
    CAROLFI_FLOAT16 = 0x210,
    CAROLFI_FLOAT32 = 0x220,
    CAROLFI_FLOAT64 = 0x240,
    CAROLFI_BFLOAT16 = 0x410
};

/* Names that end in an underscore are private. */

#if defined(CAROLFI_DISABLE) || !defined(__linux__)

static inline void carolfi_ignore_(const char *name, ...) { (void)name; }

#define CAROLFI_EXPOSE(...) carolfi_ignore_(__VA_ARGS__)
#define CAROLFI_EXPOSE_AS(...) carolfi_ignore_(__VA_ARGS__)
#define CAROLFI_EXPOSE_STRIDED(...) carolfi_ignore_(__VA_ARGS__)
#define CAROLFI_EXPOSE_STRIDED_AS(...) carolfi_ignore_(__VA_ARGS__)
#define CAROLFI_WITHDRAW(name) carolfi_ignore_(name)
#define CAROLFI_WINDOW_BEGIN() carolfi_ignore_("")
#define CAROLFI_WINDOW_END() carolfi_ignore_("")

#else

#include <errno.h>
#include <stdint.h>
#include <sys/prctl.h>

#define CAROLFI_EXPOSE(name, pointer, ...) CAROLFI_EXPOSE_(name, pointer, 0, 0, __VA_ARGS__)
#define CAROLFI_EXPOSE_AS(name, pointer, type, ...) CAROLFI_EXPOSE_(name, pointer, type, 0, __VA_ARGS__)
#define CAROLFI_EXPOSE_STRIDED(name, pointer, ...) CAROLFI_EXPOSE_(name, pointer, 0, 1, __VA_ARGS__)
#define CAROLFI_EXPOSE_STRIDED_AS(name, pointer, type, ...) CAROLFI_EXPOSE_(name, pointer, type, 1, __VA_ARGS__)
#define CAROLFI_WITHDRAW(name) carolfi_mark_(CAROLFI_WITHDRAW_MARK_, CAROLFI_ADDRESS_(carolfi_text_(name)), 0, 0)
/* The GDB engine sees no marks, and refuses a program that has this text. It is in two parts here, because -g3 stores
 * the source of every macro. */
#define CAROLFI_WINDOW_BEGIN() carolfi_begin_("carolfi.h marks" " a window")
#define CAROLFI_WINDOW_END() carolfi_mark_(CAROLFI_END_MARK_, 0, 0, 0)

enum { CAROLFI_BEGIN_MARK_ = 1, CAROLFI_END_MARK_, CAROLFI_EXPOSE_MARK_, CAROLFI_WITHDRAW_MARK_ };

#ifdef __cplusplus
#define CAROLFI_CAST_(type, value) static_cast<type>(value)
#define CAROLFI_ADDRESS_(pointer) reinterpret_cast<unsigned long>(pointer)
#else
#define CAROLFI_CAST_(type, value) ((type)(value))
#define CAROLFI_ADDRESS_(pointer) ((unsigned long)(pointer))
#endif

/* As far as the optimiser knows, this reads and writes all memory, and keeps the pointer for later. */
#define CAROLFI_BARRIER_(pointer) __asm__ __volatile__("" : : "r"(pointer) : "memory")

#define CAROLFI_FUNCTION_ static inline __attribute__((__unused__))

CAROLFI_FUNCTION_ const char *carolfi_text_(const char *carolfi_name) { return carolfi_name; }

/* A mark is a prctl that the kernel refuses, and that only a campaign answers. */
CAROLFI_FUNCTION_ void carolfi_mark_(unsigned long carolfi_mark, unsigned long carolfi_a, unsigned long carolfi_b,
                                     unsigned long carolfi_c) {
    int carolfi_errno = errno;
    CAROLFI_BARRIER_(carolfi_b);
    (void)prctl(0x43415246, carolfi_mark, carolfi_a, carolfi_b, carolfi_c);
    CAROLFI_BARRIER_(carolfi_b);
    errno = carolfi_errno;
}

CAROLFI_FUNCTION_ void carolfi_begin_(const char *carolfi_text) {
    CAROLFI_BARRIER_(carolfi_text);
    carolfi_mark_(CAROLFI_BEGIN_MARK_, 0, 0, 0);
}

CAROLFI_FUNCTION_ void carolfi_expose_(const char *carolfi_name, const volatile void *carolfi_first, int carolfi_type,
                                       int carolfi_strided, const int64_t *carolfi_numbers, unsigned carolfi_count) {
    int64_t carolfi_words[3 + 2 * 8];
    /* Unsigned, so that absurd lengths are the engine's to refuse, and no overflow. */
    uint64_t carolfi_stride = (carolfi_type & 0xff) / 8u;
    unsigned carolfi_at = carolfi_count;
    carolfi_words[0] = CAROLFI_CAST_(int64_t, CAROLFI_ADDRESS_(carolfi_first));
    carolfi_words[1] = carolfi_type >> 8;
    carolfi_words[2] = carolfi_type & 0xff;
    while (carolfi_at--) {
        if (carolfi_strided) {
            carolfi_words[3 + carolfi_at] = carolfi_numbers[carolfi_at];
        } else {
            carolfi_words[3 + 2 * carolfi_at] = carolfi_numbers[carolfi_at];
            carolfi_words[4 + 2 * carolfi_at] = CAROLFI_CAST_(int64_t, carolfi_stride);
            carolfi_stride *= CAROLFI_CAST_(uint64_t, carolfi_numbers[carolfi_at]);
        }
    }
    CAROLFI_BARRIER_(carolfi_first);
    carolfi_mark_(CAROLFI_EXPOSE_MARK_, CAROLFI_ADDRESS_(carolfi_name), CAROLFI_ADDRESS_(carolfi_words),
                  8ul * (3 + (carolfi_strided ? carolfi_count : 2 * carolfi_count)));
}

#if defined(__FLT16_MANT_DIG__) && \
    (!defined(__cplusplus) || defined(__clang__) || defined(__SSE2__) || __GNUC__ >= 13)
#define CAROLFI_IF_FLOAT16_(...) __VA_ARGS__
#else
#define CAROLFI_IF_FLOAT16_(...)
#endif
#if defined(__BFLT16_MANT_DIG__) || \
    (defined(__clang__) && (defined(__SSE2__) || defined(__aarch64__)) && __clang_major__ >= 17)
#define CAROLFI_IF_BFLOAT16_(...) __VA_ARGS__
#else
#define CAROLFI_IF_BFLOAT16_(...)
#endif

#define CAROLFI_UNKNOWN_TYPE_ "carolfi.h: elements must be integers or floats of at most 64 bits; see CAROLFI_EXPOSE_AS"
#define CAROLFI_WRONG_SIZE_ "carolfi.h: the type must be one such as CAROLFI_FLOAT16, and as large as the elements"
#define CAROLFI_WRONG_COUNT_ "carolfi.h: give 1 to 8 lengths, or with STRIDED 1 to 4 pairs of a length and a stride"

#define CAROLFI_IS_TYPE_(type)                                                                            \
    ((((type) & 0xff) == 8 || ((type) & 0xff) == 16 || ((type) & 0xff) == 32 || ((type) & 0xff) == 64) && \
     ((type) >> 8 == 0 || (type) >> 8 == 1 || ((type) >> 8 == 2 && (type) != 0x208) || (type) == 0x410))
#define CAROLFI_FITS_(type, size) (CAROLFI_IS_TYPE_(type) && ((size) == 1 || (size) * 8 == ((type) & 0xff)))

#ifdef __cplusplus

extern "C++" {
#include <type_traits>

namespace carolfi_ {

template <class T, bool = std::is_enum<T>::value> struct Type {
    static const int size = sizeof(T);
    static const int kind = std::is_signed<T>::value ? 0 : 0x100;
    static const int code = std::is_integral<T>::value && size <= 8 ? kind + 8 * size : 0;
};
template <class T> struct Type<T, true> : Type<typename std::underlying_type<T>::type> {};
template <int Code, int Size> struct Known {
    static const int code = Code, size = Size;
};
template <> struct Type<void> : Known<0, 1> {};
template <> struct Type<float> : Known<CAROLFI_FLOAT32, 4> {};
template <> struct Type<double> : Known<CAROLFI_FLOAT64, 8> {};
CAROLFI_IF_FLOAT16_(template <> struct Type<_Float16> : Known<CAROLFI_FLOAT16, 2>{};)
CAROLFI_IF_BFLOAT16_(template <> struct Type<__bf16> : Known<CAROLFI_BFLOAT16, 2>{};)

template <int Given, int Strided, class T, class... Numbers>
static inline void expose(const char *carolfi_name, T *carolfi_first, Numbers... carolfi_each) {
    typedef Type<typename std::remove_cv<typename std::remove_all_extents<T>::type>::type> Element;
    static_assert(Given != 0 || Element::code != 0, CAROLFI_UNKNOWN_TYPE_);
    static_assert(Given == 0 || CAROLFI_FITS_(Given, Element::size), CAROLFI_WRONG_SIZE_);
    static_assert(sizeof...(Numbers) <= 8 && !(Strided && sizeof...(Numbers) % 2), CAROLFI_WRONG_COUNT_);
    const int64_t carolfi_numbers[] = {static_cast<int64_t>(carolfi_each)...};
    carolfi_expose_(carolfi_name, carolfi_first, Given != 0 ? Given : +Element::code, Strided, carolfi_numbers,
                    sizeof...(Numbers));
}

} /* namespace carolfi_ */
}

#define CAROLFI_EXPOSE_(name, pointer, given, strided, ...) \
    ::carolfi_::expose<given, strided>(name, pointer, __VA_ARGS__)

#else

#define CAROLFI_SIGNED_(type) type : 8 * (int)sizeof(type)
#define CAROLFI_UNSIGNED_(type) type : 0x100 + 8 * (int)sizeof(type)
#define CAROLFI_TYPE_OF_(element)                                                                                \
    _Generic((element), CAROLFI_SIGNED_(signed char), CAROLFI_SIGNED_(short), CAROLFI_SIGNED_(int),              \
             CAROLFI_SIGNED_(long), CAROLFI_SIGNED_(long long), CAROLFI_UNSIGNED_(_Bool),                        \
             CAROLFI_UNSIGNED_(unsigned char), CAROLFI_UNSIGNED_(unsigned short), CAROLFI_UNSIGNED_(unsigned),   \
             CAROLFI_UNSIGNED_(unsigned long), CAROLFI_UNSIGNED_(unsigned long long),                            \
             char: (char)-1 < 1 ? CAROLFI_INT8 : CAROLFI_UINT8, float: CAROLFI_FLOAT32, double: CAROLFI_FLOAT64, \
             CAROLFI_IF_FLOAT16_(_Float16: CAROLFI_FLOAT16,) CAROLFI_IF_BFLOAT16_(__bf16: CAROLFI_BFLOAT16,) default: 0)

/* Unless it is void *, the pointer itself. Otherwise one to bytes of no known type. */
struct carolfi_byte_ {
    char byte;
};
#define CAROLFI_TYPED_(p)                                                    \
    _Generic((p), void *: (const struct carolfi_byte_ *)CAROLFI_ADDRESS_(p), \
             const void *: (const struct carolfi_byte_ *)CAROLFI_ADDRESS_(p), default: (p))
/* A pointer to an array becomes one to its first element. Only an array changes its type behind a comma. */
#define CAROLFI_INNER_(p) \
    __builtin_choose_expr(__builtin_types_compatible_p(__typeof__(*(p)), __typeof__((void)0, *(p))), (p), *(p))

/* glibc replaces _Static_assert before C11, by one that loses the message. */
#ifdef _Static_assert
#define CAROLFI_ASSERT_(condition, message) \
    (void)sizeof(struct { int carolfi_wrong_type_or_count : (condition) ? 1 : -1; })
#else
#define CAROLFI_ASSERT_(condition, message) _Static_assert(condition, message)
#endif

#define CAROLFI_EXPOSE_(name, pointer, given, strided, ...)                                                         \
    __extension__({                                                                                                 \
        __auto_type carolfi_pointer = (pointer);                                                                    \
        __auto_type carolfi_0 = CAROLFI_TYPED_(carolfi_pointer);                                                    \
        __auto_type carolfi_1 = CAROLFI_INNER_(carolfi_0);                                                          \
        __auto_type carolfi_2 = CAROLFI_INNER_(carolfi_1);                                                          \
        __auto_type carolfi_3 = CAROLFI_INNER_(carolfi_2);                                                          \
        __auto_type carolfi_4 = CAROLFI_INNER_(carolfi_3);                                                          \
        const int64_t carolfi_numbers[] = {CAROLFI_NUMBERS_(__VA_ARGS__)};                                          \
        enum { carolfi_count = sizeof carolfi_numbers / sizeof(int64_t) };                                          \
        enum { carolfi_type = CAROLFI_TYPE_OF_(*carolfi_4) };                                                       \
        CAROLFI_ASSERT_((given) != 0 || carolfi_type != 0, CAROLFI_UNKNOWN_TYPE_);                                  \
        CAROLFI_ASSERT_((given) == 0 || CAROLFI_FITS_(given, sizeof *carolfi_4), CAROLFI_WRONG_SIZE_);              \
        CAROLFI_ASSERT_(carolfi_count <= 8 && !((strided) && carolfi_count % 2), CAROLFI_WRONG_COUNT_);             \
        carolfi_expose_(name, carolfi_4, (given) != 0 ? (int)(given) : (int)carolfi_type, strided, carolfi_numbers, \
                        carolfi_count);                                                                             \
    })

/* Casts each argument, so that a size_t draws no warning. Beyond 8 it gives a list that is too long. */
#define CAROLFI_NUMBERS_(...) CAROLFI_PICK_(__VA_ARGS__, 9, 9, 9, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(__VA_ARGS__)
#define CAROLFI_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, count, ...) CAROLFI_##count##_
#define CAROLFI_1_(first) (int64_t)(first)
#define CAROLFI_2_(first, ...) (int64_t)(first), CAROLFI_1_(__VA_ARGS__)
#define CAROLFI_3_(first, ...) (int64_t)(first), CAROLFI_2_(__VA_ARGS__)
#define CAROLFI_4_(first, ...) (int64_t)(first), CAROLFI_3_(__VA_ARGS__)
#define CAROLFI_5_(first, ...) (int64_t)(first), CAROLFI_4_(__VA_ARGS__)
#define CAROLFI_6_(first, ...) (int64_t)(first), CAROLFI_5_(__VA_ARGS__)
#define CAROLFI_7_(first, ...) (int64_t)(first), CAROLFI_6_(__VA_ARGS__)
#define CAROLFI_8_(first, ...) (int64_t)(first), CAROLFI_7_(__VA_ARGS__)
#define CAROLFI_9_(...) __VA_ARGS__

#endif /* C */
#endif /* enabled */
#endif
