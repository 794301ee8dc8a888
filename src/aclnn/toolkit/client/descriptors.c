/* Tensors, scalars, arrays and lists. api/descriptors.py has their prototypes. */
#include <inttypes.h>

#include "client.h"

enum { LONGEST_ARRAY = 1 << 28 }; /* a size beyond this is a negative or uninitialised number */

/* A tensor's content, as encoding.py reads it. */
typedef struct {
    int64_t dtype, format, offset, rank, has_strides;
    int64_t axes[3 * LARGEST_RANK]; /* the shape, the strides and the storage's shape, with no gaps between */
} Layout;

typedef struct {
    const int64_t *values;
    uint64_t count;
} Axes;

/* The client's own `operator new[]`, to match its `delete[]`. A C program has none, and uses `free`. */
EXPORTED __attribute__((weak)) void *_Znam(size_t size);

static Axes axes_of(const Object *tensor, enum Field field) {
    const int64_t *axes = tensor->content + offsetof(Layout, axes) / sizeof *axes,
                  *end = tensor->content + tensor->size / sizeof *axes;
    int64_t rank = tensor->content[offsetof(Layout, rank) / sizeof *axes];
    if (field == FIELD_STORAGE_SHAPE) return (Axes){axes + 2 * rank, end - axes - 2 * rank};
    return (Axes){field == FIELD_STRIDES ? axes + rank : axes, rank};
}

static int64_t known_dtype(int64_t number) { return (uint64_t)number < 64 && DTYPE_NAMES[number] ? number : -1; }

/* From the eight arguments that describe one. Gives its size, or 0 if it is refused.
 * As in CANN, unknown numbers only become undefined, and phase 1 has the last word. */
static size_t read_layout(Caller *caller, const uint64_t *given, Axes shape, Axes storage, Layout *layout) {
    if (given[1] > LARGEST_RANK || given[7] > LARGEST_RANK)
        return refuse(caller, ACLNN_ERR_PARAM_INVALID, "a tensor may have at most %d axes", LARGEST_RANK);
    const int64_t *strides = (const void *)(uintptr_t)given[3];
    if (strides && given[1] != shape.count)
        return refuse(caller, ACLNN_ERR_PARAM_INVALID,
                      "there are %" PRIu64 " strides for the %" PRIu64 " axes that the tensor keeps", given[1],
                      shape.count);
    layout->dtype = known_dtype(given[2]),
    layout->format = given[5] < 64 && KNOWN_FORMATS >> given[5] & 1 ? (int64_t)given[5] : -1;
    layout->offset = given[4], layout->rank = shape.count, layout->has_strides = strides != NULL;
    uint64_t dense = 1; /* beyond 63 bits it wraps around, as it would in CANN */
    for (size_t axis = shape.count; axis--;) {
        int64_t size = layout->axes[axis] = shape.values[axis];
        layout->axes[shape.count + axis] = strides ? strides[axis] : (int64_t)dense;
        dense *= size > 1 ? size : 1;
    }
    for (size_t axis = 0; axis < storage.count; axis++) layout->axes[2 * shape.count + axis] = storage.values[axis];
    return offsetof(Layout, axes) + (2 * shape.count + storage.count) * sizeof *layout->axes;
}

bool create_tensor(Caller *caller) {
    Axes shape = {POINTER(0), caller->arguments[1]}, storage = {POINTER(6), caller->arguments[7]};
    if ((shape.count && !shape.values) || (storage.count && !storage.values))
        return refuse(caller, ACLNN_ERR_PARAM_NULLPTR, "viewDims or storageDims is null, but its count is not 0");
    Layout layout;
    size_t size = read_layout(caller, caller->arguments, shape, storage, &layout);
    Object *tensor = size ? new_object(caller, KIND_TENSOR, &layout, size) : NULL;
    if (tensor) tensor->address = caller->arguments[8];
    return tensor;
}

bool init_tensor(Caller *caller) {
    Object *tensor = find_object(caller, KIND_TENSOR, caller->arguments[0]);
    if (!tensor) return false;
    Axes shape = {POINTER(1), caller->arguments[2]}, storage = {POINTER(7), caller->arguments[8]};
    if (!shape.values || !shape.count) shape = axes_of(tensor, FIELD_SHAPE);
    if (!storage.values || !storage.count) storage = axes_of(tensor, FIELD_STORAGE_SHAPE);
    Layout layout;
    size_t size = read_layout(caller, caller->arguments + 1, shape, storage, &layout);
    if (!size) return false;
    if (!replace_content(tensor, &layout, size)) return refuse_for_memory(caller);
    if (caller->arguments[9]) tensor->address = caller->arguments[9];
    return true;
}

/* From the device process. One that has no strides leaves the tensor its own, if it has as many axes. */
bool replace_layout(Caller *caller, Object *tensor, const void *given, size_t size) {
    Layout layout;
    memcpy(&layout, given, size);
    Axes strides = axes_of(tensor, FIELD_STRIDES);
    if (!layout.has_strides && strides.count == (uint64_t)layout.rank)
        memcpy(layout.axes + layout.rank, strides.values, strides.count * sizeof *strides.values);
    layout.has_strides = true;
    return replace_content(tensor, &layout, size) || refuse_for_memory(caller);
}

bool get_field(Caller *caller) {
    const Object *tensor = find_object(caller, KIND_TENSOR, caller->arguments[0]);
    if (!tensor) return false;
    Layout layout;
    memcpy(&layout, tensor->content, offsetof(Layout, axes));
    switch (caller->entry->detail) {
    case FIELD_DTYPE: *(int32_t *)POINTER(1) = layout.dtype; return true;
    case FIELD_FORMAT: *(int32_t *)POINTER(1) = layout.format; return true;
    case FIELD_OFFSET: *(int64_t *)POINTER(1) = layout.offset; return true;
    case FIELD_ADDRESS: *(uintptr_t *)POINTER(1) = tensor->address; return true;
    }
    Axes axes = axes_of(tensor, caller->entry->detail);
    void *array = (_Znam ? _Znam : malloc)(axes.count * sizeof *axes.values);
    if (!array) return refuse_for_memory(caller);
    *(void **)POINTER(1) = memcpy(array, axes.values, axes.count * sizeof *axes.values);
    *(uint64_t *)POINTER(2) = axes.count;
    return true;
}

bool set_address(Caller *caller) {
    Object *tensor = find_object(caller, KIND_TENSOR, caller->arguments[0]);
    if (tensor) tensor->address = caller->arguments[1];
    return tensor;
}

/* Its content is the dtype and then the value. */
bool create_scalar(Caller *caller) {
    int64_t content[3] = {known_dtype(caller->arguments[1])}, dtype = content[0];
    if (dtype < 0 || !SCALAR_BYTES[dtype])
        return refuse(caller, ACLNN_ERR_PARAM_INVALID, "a scalar cannot have dataType %d, %s",
                      (int)caller->arguments[1], dtype < 0 ? "DT_UNDEFINED" : DTYPE_NAMES[dtype]);
    memcpy(content + 1, POINTER(0), SCALAR_BYTES[dtype]);
    return new_object(caller, KIND_SCALAR, content, sizeof dtype + SCALAR_BYTES[dtype]);
}

bool create_sequence(Caller *caller) {
    enum Kind kind = caller->entry->detail;
    uint64_t size = POINTER(0) ? caller->arguments[1] : 0;
    if (size > LONGEST_ARRAY)
        return refuse(caller, ACLNN_ERR_PARAM_INVALID, "size is %" PRIu64 ", but may be at most %d", size,
                      LONGEST_ARRAY);
    return new_object(caller, kind, POINTER(0), size * ITEM_BYTES[kind]);
}

bool get_length(Caller *caller) {
    const Object *sequence = find_object(caller, caller->entry->detail, caller->arguments[0]);
    if (sequence) *(uint64_t *)POINTER(1) = sequence->size / ITEM_BYTES[caller->entry->detail];
    return sequence;
}

/* A list owns its members. After one that is stale, the others are still destroyed. */
static bool destroy_members(Caller *caller, enum Kind kind, const Object *list) {
    bool is_sound = true;
    for (size_t place = 0; place < list->size / sizeof *list->content; place++) {
        uint64_t handle = list->content[place];
        Object *member = handle && is_sound ? find_object(caller, kind, handle) : live_object(kind, handle);
        if (member) end_object(caller, kind, member);
        else if (handle && is_sound)
            is_sound =
                refuse(caller, ACLNN_ERR_PARAM_INVALID, "a list destroys its items, but at place %zu {handle}", place);
    }
    return is_sound;
}

bool destroy_descriptor(Caller *caller) {
    if (!caller->arguments[0]) return true;
    enum Kind kind = caller->entry->detail;
    Object *object = find_object(caller, kind, caller->arguments[0]);
    if (!object) return false;
    bool is_sound = MEMBER_KINDS[kind] < 0 || destroy_members(caller, MEMBER_KINDS[kind], object);
    end_object(caller, kind, object);
    return is_sound;
}
