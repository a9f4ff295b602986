/* Checksums of batch headers, by ranges of offsets. See twin/compare.py. */
#include "kernel.h"

enum { SEVERAL_BATCHES = 1, HAS_DELETE_HORIZON = 2 };

typedef struct {
    long long first_offset, last_offset, records;
    uint32_t checksum;
    int flags;
} Bucket;

PyObject *py_sum_buckets(PyObject *self, PyObject *args) {
    Py_buffer data;
    long long lowest, highest;
    unsigned char shift;
    if (!PyArg_ParseTuple(args, "y*LLb", &data, &lowest, &highest, &shift)) return NULL;
    if (shift > 63) shift = 63; /* only the sign is left either way */
    const uint8_t *p = data.buf, *end = p + data.len;
    Bucket *buckets = malloc(((size_t)data.len / SMALLEST_BATCH + 1) * sizeof *buckets);
    Py_ssize_t count = 0;
    Py_BEGIN_ALLOW_THREADS
    for (Batch b; buckets && read_batch(p, end, &b); p += b.size) {
        if (b.last_offset < lowest || b.last_offset > highest) continue;
        if (count && buckets[count - 1].last_offset >> shift == b.last_offset >> shift)
            buckets[count - 1].flags |= SEVERAL_BATCHES;
        else buckets[count++] = (Bucket){.first_offset = b.base_offset};
        Bucket *last = &buckets[count - 1];
        last->last_offset = b.last_offset, last->records += b.record_count;
        last->checksum += crc32_legacy(0, p, CRC_FROM);
        if (b.attributes & DELETE_HORIZON) last->flags |= HAS_DELETE_HORIZON;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    PyObject *list = buckets ? PyList_New(count) : PyErr_NoMemory();
    for (Py_ssize_t i = 0; list && i < count; i++) {
        const Bucket *b = &buckets[i];
        PyObject *row = Py_BuildValue("LLLIi", b->first_offset, b->last_offset, b->records, b->checksum, b->flags);
        if (!row || PyList_SetItem(list, i, row) < 0) Py_CLEAR(list);
    }
    free(buckets);
    return list;
}
