/* A stand-in for libnvidia-ml.so.1, under the real Python bindings. It has three cards, which it
   numbers against the order of the bus. Files in the directory STATE change them:
   N.lost: card N has fallen off the bus.  N.process: "PID BYTES".  N.mig: it has two instances. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, LOST = 15 };
typedef unsigned long long bytes;
/* A handle is 1 + the card's number, plus 10 times (1 + the instance's). */
#define CARD(handle) ((int)(handle % 10 - 1))
#define INSTANCE(handle) ((int)(handle / 10))
#define UNLESS_LOST(handle) if (has(CARD(handle), "lost")) return LOST

static const char *path(int card, const char *what) {
    static __thread char text[4096];
    snprintf(text, sizeof text, "%s/%d.%s", STATE, card, what);
    return text;
}
static int has(int card, const char *what) { return access(path(card, what), F_OK) == 0; }

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) {
    *handle = index + 1;
    return has(index, "lost") ? LOST : OK;
}
int nvmlDeviceGetPciInfo_v3(long handle, struct { char id[16]; unsigned domain, bus; } *info) {
    info->bus = 9 - CARD(handle);
    return OK;
}
int nvmlDeviceGetMinorNumber(long handle, unsigned *minor) { *minor = CARD(handle); return OK; }
int nvmlDeviceGetName(long handle, char *name, unsigned size) {
    const char *model = CARD(handle) == 2 ? "Tesla T4" : "NVIDIA A100-SXM4-40GB";
    snprintf(name, size, "%s%s", model, INSTANCE(handle) ? " MIG 3g.20gb" : "");
    return OK;
}
int nvmlDeviceGetUUID(long handle, char *uuid, unsigned size) {
    snprintf(uuid, size, "%s-%d-%d", INSTANCE(handle) ? "MIG" : "GPU", CARD(handle), INSTANCE(handle));
    return OK;
}
int nvmlDeviceGetMemoryInfo(long handle, struct { bytes total, free, used; } *memory) {
    UNLESS_LOST(handle);
    memory->total = (INSTANCE(handle) ? 20ULL : 40ULL) << 30;
    memory->used = 5ULL << 30;
    return OK;
}
int nvmlDeviceGetUtilizationRates(long handle, unsigned *rates) {
    UNLESS_LOST(handle);
    rates[0] = 80;
    return INSTANCE(handle) ? NOT_SUPPORTED : OK;
}
int nvmlDeviceGetComputeRunningProcesses_v3(
    long handle, unsigned *count, struct { unsigned pid; bytes used; } *list) {
    UNLESS_LOST(handle);
    unsigned pid;
    bytes used;
    FILE *file = fopen(path(CARD(handle), "process"), "r");
    *count = file && fscanf(file, "%u %llu", &pid, &used) == 2;
    if (file) fclose(file);
    if (*count && !list) return TOO_SMALL;
    if (*count) list->pid = pid, list->used = used;
    return OK;
}
int nvmlDeviceGetMigMode(long handle, unsigned *current, unsigned *pending) {
    *current = *pending = has(CARD(handle), "mig");
    return CARD(handle) == 2 ? NOT_SUPPORTED : OK;
}
int nvmlDeviceGetMaxMigDeviceCount(long handle, unsigned *count) { *count = 7; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(long handle, unsigned index, long *instance) {
    *instance = handle + 10 * (index + 1);
    return index < 2 ? OK : NOT_FOUND;
}
int nvmlDeviceGetGpuInstanceId(long handle, unsigned *id) { *id = INSTANCE(handle); return OK; }
int nvmlDeviceGetComputeInstanceId(long handle, unsigned *id) { *id = 0; return OK; }
