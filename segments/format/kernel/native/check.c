#include "kernel.h"

PyMethodDef check_methods[] = {{NULL, NULL, 0, NULL}};
