"""Serves `first_cases.Remote` as a careful C program would: with CANN's API alone, freeing all that it makes."""

import ctypes
import pickle
import sys
from contextlib import ExitStack
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
NUMBERS = {
    "bool": ctypes.c_bool,
    "int8_t": ctypes.c_int8,
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": c_int64,
    "uint8_t": ctypes.c_uint8,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
ARRAYS = {"IntArray": c_int64, "FloatArray": ctypes.c_float, "BoolArray": ctypes.c_bool}

acl, meta, operators = (ctypes.CDLL(f"lib{name}.so") for name in ("ascendcl", "nnopbase", "opapi"))
acl.aclGetRecentErrMsg.restype = ctypes.c_char_p
for kind in ("Tensor", "TensorList", "Scalar", "ScalarList", *ARRAYS):
    getattr(meta, f"aclCreate{kind}").restype = c_void_p


def check(status):
    if status:
        raise RuntimeError(f"status {status}: {acl.aclGetRecentErrMsg()}")


def array(items, item_type=c_int64):
    return (item_type * len(items))(*items), c_uint64(len(items))


class Call(ExitStack):
    def __init__(self):
        super().__init__()
        self.buffers, self.tensors = [], []

    def allocate(self, size):
        address = c_void_p()
        if size:
            check(acl.aclrtMalloc(byref(address), c_size_t(size), 0))
            self.callback(lambda: check(acl.aclrtFree(address)))
        return address

    def owned(self, kind, handle):
        check(not handle)
        self.callback(lambda: check(getattr(meta, f"aclDestroy{kind}")(c_void_p(handle))))
        return c_void_p(handle)

    def tensor(self, dtype, format, layout, content):
        (shape, strides, offset, storage), size = layout, c_size_t(len(content))
        address = self.allocate(len(content))
        self.buffers.append((address, size))
        if content:
            check(acl.aclrtMemcpy(address, size, content, size, HOST_TO_DEVICE))
        view = *array(shape), dtype[1], array(strides)[0], c_int64(offset)
        self.tensors.append(meta.aclCreateTensor(*view, format[1], *array(storage), address))
        return self.tensors[-1]

    def argument(self, c_type, value):
        match c_type:
            case _ if value is None:
                return None
            case "aclTensor*":
                return self.owned("Tensor", self.tensor(**value))
            case "aclTensorList*":
                members = array([member and self.tensor(**member) for member in value], c_void_p)
                return self.owned("TensorList", meta.aclCreateTensorList(*members))
            case "aclScalar*":
                return self.owned("Scalar", meta.aclCreateScalar(value[1], value[0][1]))
            case "aclScalarList*":
                members = array([meta.aclCreateScalar(content, dtype[1]) for dtype, content in value], c_void_p)
                return self.owned("ScalarList", meta.aclCreateScalarList(*members))
            case _ if (kind := c_type[3:-1]) in ARRAYS:
                return self.owned(kind, getattr(meta, f"aclCreate{kind}")(*array(value, ARRAYS[kind])))
            case "aclDataType":
                return value[1]
            case "char*":
                return value.encode()
        return NUMBERS[c_type](value)

    def run(self, name, arguments, stream):
        size, executor = c_uint64(), c_void_p()
        given = [self.argument(*pair) for pair in arguments]
        name = f"acl{name}" if name in ("Stft", "Rfft1D") else f"aclnn{name}"
        check(getattr(operators, f"{name}GetWorkspaceSize")(*given, byref(size), byref(executor)))
        check(getattr(operators, name)(self.allocate(size.value), size, executor, stream))
        check(acl.aclrtSynchronizeStream(stream))
        return {"buffers": [downloaded(*buffer) for buffer in self.buffers], "shapes": [*map(shape_of, self.tensors)]}


def shape_of(tensor):
    sizes, rank = ctypes.POINTER(c_int64)(), c_uint64()
    check(meta.aclGetViewShape(c_void_p(tensor), byref(sizes), byref(rank)))
    shape = tuple(sizes[: rank.value]) if rank.value else ()
    ctypes.CDLL(None).free(sizes)
    return shape


def downloaded(address, size):
    content = ctypes.create_string_buffer(size.value)
    if size.value:
        check(acl.aclrtMemcpy(content, size, address, size, DEVICE_TO_HOST))
    return content.raw


def main():
    stream = c_void_p()
    check(acl.aclInit(None))
    check(acl.aclrtSetDevice(0))
    check(acl.aclrtCreateStream(byref(stream)))
    while sys.stdin.buffer.peek(1):
        try:
            with Call() as call:
                reply = call.run(*pickle.load(sys.stdin.buffer), stream)
        except RuntimeError as error:
            reply = {"error": str(error)}
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.flush()
    check(acl.aclrtDestroyStream(stream))
    check(acl.aclrtResetDevice(0))
    check(acl.aclFinalize())


main()
