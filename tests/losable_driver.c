/* A Vulkan driver that passes everything to the one named REAL, until a test has it lose its
   devices: at once with `lost`, or with `doomed` while it works on the next submit. While `full`
   is set, it has no memory to give. */

#include <dlfcn.h>
#include <string.h>

enum { OUT_OF_DEVICE_MEMORY = -2, DEVICE_LOST = -4 };

/* None of these functions takes more than five words. */
typedef int (*Function)(void *, void *, void *, void *, void *);
typedef void *(*Lookup)(void *, const char *);

int lost, doomed, full;
static int queries_to_live;

static int submitted(int result) {
    if (lost) return DEVICE_LOST;
    if (doomed) queries_to_live = 1; /* wgpu's submit ends with a query of its own. */
    return result;
}

static int waited(int result) {
    lost |= doomed && queries_to_live;
    return lost ? DEVICE_LOST : result;
}

static int queried(int result) {
    if (doomed && queries_to_live == 1) return queries_to_live++, result;
    return waited(result);
}

#define WRAPPED(X)                                                                     \
    X(vkQueueSubmit, submitted) X(vkWaitForFences, waited) X(vkWaitSemaphores, waited) \
    X(vkGetFenceStatus, queried) X(vkGetSemaphoreCounterValue, queried)

#define DEFINE(name, filter)                                       \
    static Function real_##name;                                   \
    static int name(void *a, void *b, void *c, void *d, void *e) { \
        return filter(real_##name(a, b, c, d, e));                 \
    }
WRAPPED(DEFINE)

static Function real_allocate;

static int allocate(void *a, void *b, void *c, void *d, void *e) {
    return full ? OUT_OF_DEVICE_MEMORY : real_allocate(a, b, c, d, e);
}

static Lookup real_device_lookup;

static void *device_lookup(void *device, const char *wanted) {
    void *found = real_device_lookup(device, wanted);
#define REPLACE(name, filter) \
    if (found && !strcmp(wanted, #name)) return real_##name = found, name;
    WRAPPED(REPLACE)
    if (!strcmp(wanted, "vkAllocateMemory")) return real_allocate = found, allocate;
    return found;
}

static void *real(const char *name) { return dlsym(dlopen(REAL, RTLD_NOW), name); }

void *vk_icdGetInstanceProcAddr(void *instance, const char *wanted) {
    void *found = ((Lookup)real(__func__))(instance, wanted);
    if (!found || strcmp(wanted, "vkGetDeviceProcAddr")) return found;
    real_device_lookup = found;
    return device_lookup;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(unsigned *version) {
    return ((int (*)(unsigned *))real(__func__))(version);
}
