/* What the generated libraries know of the loader. */
#include <stdint.h>

typedef struct {
    const char *prototype;
    const char *arguments; /* a format for Py_BuildValue */
    enum { GIVES_STATUS, GIVES_VALUE, GIVES_REAL, GIVES_MESSAGE } gives;
    int failure;    /* the status if Python cannot be reached */
    void *function; /* found by the first call */
} AclnnEntry;

typedef union {
    uint64_t integer;
    double real;
} AclnnResult;

AclnnResult aclnn_forward(AclnnEntry *entry, void *call_site, ...);
