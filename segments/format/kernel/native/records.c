/* The records of a magic 2 batch. See twin/records.py. */
#include "kernel.h"

static PyObject *slice_object(Slice s) {
    return s.size < 0 ? Py_NewRef(Py_None) : PyBytes_FromStringAndSize((const char *)s.data, s.size);
}

static PyObject *headers_object(const Record *r) {
    PyObject *headers = PyTuple_New(r->header_count);
    const uint8_t *p = r->headers;
    Slice key, value;
    for (int32_t i = 0; headers && read_slice(&p, r->end, &key) && read_slice(&p, r->end, &value); i++) {
        PyObject *pair = Py_BuildValue("NN", slice_object(key), slice_object(value));
        if (!pair || PyTuple_SetItem(headers, i, pair) < 0) Py_CLEAR(headers);
    }
    return headers;
}

bool append_record(PyObject *list, const Record *r, int64_t offset, int64_t time, Py_ssize_t position, Py_ssize_t size) {
    PyObject *record = Py_BuildValue("LLNNNnn", (long long)offset, (long long)time, slice_object(r->key),
                                     slice_object(r->value), headers_object(r), position, size);
    bool appended = record && PyList_Append(list, record) == 0;
    Py_XDECREF(record);
    return appended;
}

PyObject *py_parse_records(PyObject *self, PyObject *args) {
    Py_buffer body;
    Py_ssize_t at, most;
    long long base_offset, timestamp;
    int fixed_time;
    if (!PyArg_ParseTuple(args, "y*nnLLp", &body, &at, &most, &base_offset, &timestamp, &fixed_time)) return NULL;
    const uint8_t *start = body.buf, *end = start + body.len;
    PyObject *records = PyList_New(0);
    for (Record r; records && most-- > 0 && at >= 0 && at < body.len && read_record(start + at, end, &r);
         at = r.end - start) {
        int64_t time = wrap_add(timestamp, fixed_time ? 0 : r.timestamp_delta);
        if (!append_record(records, &r, wrap_add(base_offset, r.offset_delta), time, at, r.end - start - at))
            Py_CLEAR(records);
    }
    PyBuffer_Release(&body);
    return records;
}

/* Whether an item of a tuple is bytes that start with one from `low` to `high`. A wrong type leaves an exception. */
static bool starts_with(PyObject *tuple, Py_ssize_t at, char low, char high) {
    PyObject *item = tuple ? PyTuple_GetItem(tuple, at) : NULL;
    char *data;
    Py_ssize_t size;
    if (!item || item == Py_None || PyBytes_AsStringAndSize(item, &data, &size) < 0) return false;
    return size > 0 && data[0] >= low && data[0] <= high;
}

PyObject *py_framed_places(PyObject *self, PyObject *args) {
    PyObject *records;
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &records)) return NULL;
    long long *places = malloc((PyList_Size(records) + 1) * sizeof *places);
    size_t count = 0;
    for (Py_ssize_t at = 0; places && at < PyList_Size(records); at++) {
        PyObject *record = PyList_GetItem(records, at), *headers = PyTuple_GetItem(record, 4);
        bool framed = starts_with(record, 2, 0, 1) || starts_with(record, 3, 0, 1);
        for (Py_ssize_t i = 0; headers && !framed && i < PyTuple_Size(headers); i++)
            framed = starts_with(PyTuple_GetItem(headers, i), 0, '_', '_');
        if (framed) places[count++] = at;
    }
    if (PyErr_Occurred()) return free(places), NULL;
    return position_list(places, count);
}

PyObject *py_count_records(PyObject *self, PyObject *args) {
    Py_buffer body;
    if (!PyArg_ParseTuple(args, "y*", &body)) return NULL;
    const uint8_t *start = body.buf, *end = start + body.len, *p = start;
    long long count = 0;
    int last_delta = -1;
    bool ordered = true;
    Py_BEGIN_ALLOW_THREADS
    for (Record r; read_record(p, end, &r); p = r.end, count++) {
        ordered &= r.offset_delta > last_delta;
        last_delta = r.offset_delta;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&body);
    return Py_BuildValue("LniO", count, (Py_ssize_t)(p - start), last_delta, ordered ? Py_True : Py_False);
}
