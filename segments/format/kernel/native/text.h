/* What the parts that write text share. */
#pragma once

#include "kernel.h"

/* Each writer takes the place to write at and returns the place after. Callers check the room first. */
#define TEXT(o, literal) ((char *)memcpy(o, literal, sizeof literal - 1) + sizeof literal - 1)
#define FIELD(o, literal, value) number(TEXT(o, literal), value)
#define FLAG(o, literal, value) ((value) ? TEXT(o, literal "true") : TEXT(o, literal "false"))

static char *digits(char *o, uint64_t n) {
    static const char pairs[] = "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
                                "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
                                "8081828384858687888990919293949596979899";
    int count = 1;
    for (uint64_t power = 10; count < 19 && n >= power; power *= 10) count++;
    char *p = o + count;
    for (; n >= 10000; n /= 10000, p -= 4) {
        uint32_t low = n % 10000;
        memcpy(p - 4, pairs + 2 * (low / 100), 2), memcpy(p - 2, pairs + 2 * (low % 100), 2);
    }
    if (n >= 100) memcpy(p - 2, pairs + 2 * (n % 100), 2), n /= 100;
    if (n >= 10) memcpy(o, pairs + 2 * n, 2);
    else *o = (char)('0' + n);
    return o + count;
}

static inline char *number(char *o, int64_t value) {
    uint64_t n = value < 0 ? (*o++ = '-', -(uint64_t)value) : (uint64_t)value;
    return n < 10 ? (*o = (char)('0' + n), o + 1) : digits(o, n);
}
