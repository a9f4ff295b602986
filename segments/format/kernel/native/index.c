#include "kernel.h"

PyMethodDef index_methods[] = {{NULL, NULL, 0, NULL}};
