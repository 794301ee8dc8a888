/* What the generated libraries know of the client. */
#pragma once
#include <stdint.h>

#include "protocol.h" /* generated from protocol.py */

#define EXPORTED __attribute__((visibility("default")))

typedef struct {
    const char *prototype;
    const char
        *letters; /* for each parameter: n a number, p a pointer, s a string, or the digit of a descriptor's kind */
    enum { GIVES_STATUS, GIVES_VALUE, GIVES_REAL, GIVES_MESSAGE } gives;
    int failure; /* the status if the device process cannot be reached */
    enum Handler handler;
    int detail; /* for the handler: a kind of descriptor, a field, or an operator's number */
    uint64_t not_null; /* a bit for each parameter */
} AclnnEntry;

/* Arguments and results travel as 64 bits, a real number as those of a double. */
typedef union {
    uint64_t bits;
    double real;
} AclnnWord;

EXPORTED uint64_t aclnn_call(const AclnnEntry *entry, void *return_address, const uint64_t *arguments);
