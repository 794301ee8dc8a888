/* Links nothing, and finds every function as a framework's plug-in does. Prints what a failed start looks like. */
#include <dlfcn.h>
#include <stdio.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_cast.h"

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

int main(void) {
    void *old = dlopen("libascendcl.so", RTLD_LAZY), *new = dlopen("libacl_rt.so", RTLD_NOW);
    void *all = dlopen("libopapi.so", RTLD_LAZY), *math = dlopen("libopapi_math.so", RTLD_LAZY);
    if (!(old && new && all && math && dlopen("libacl_op_compiler.so", RTLD_NOW))) return puts(dlerror()), 1;
    int64_t one = 1;
    uint64_t size;
    aclOpExecutor *executor = NULL;
    float *x = NULL;
    int status = CALL(old, aclrtSetDevice)(0);
    if (status || CALL(new, aclrtMallocHost)((void **)&x, 8)) {
        aclTensor *tensor = CALL(all, aclCreateTensor)(&one, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &one, 1, x);
        printf("%d %d %d\n", status, CALL(all, aclnnCast)(NULL, 0, NULL, NULL), tensor != NULL);
        return puts(CALL(old, aclGetRecentErrMsg)()), 2;
    }
    *x = 41.5f;
    aclTensor *self = CALL(all, aclCreateTensor)(&one, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &one, 1, x);
    aclTensor *out = CALL(math, aclCreateTensor)(&one, 1, ACL_INT32, NULL, 1, ACL_FORMAT_ND, &one, 1, x);
    status = CALL(all, aclnnCastGetWorkspaceSize)(self, ACL_INT32, out, &size, &executor);
    status |= CALL(math, aclnnCast)(NULL, 0, executor, NULL);
    status |= CALL(new, aclrtSynchronizeDevice)();
    printf("%d\n", ((int *)x)[1]);
    return status | dlclose(old) | dlclose(new) | dlclose(all) | dlclose(math);
}
