// Usage: exits leak|tidy CODE. Its memory belongs to an object that was constructed before the first call.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "acl/acl.h"

static struct Owner {
    void *memory = nullptr;
    bool frees = true;
    ~Owner() {
        if (frees) aclrtFree(memory);
        std::printf(" and after");
    }
} owner;

__attribute__((noinline)) int allocate_for_owner() { return aclrtMalloc(&owner.memory, 100, ACL_MEM_MALLOC_HUGE_FIRST); }

int main(int, char **argv) {
    if (aclInit(nullptr) || aclrtSetDevice(0) || allocate_for_owner()) return 99;
    owner.frees = std::strcmp(argv[1], "leak") != 0;
    std::printf("in main");
    return std::atoi(argv[2]);
}
