/* load_kernels LIBRARY SECONDS: have HIP load each kernel of a library, on a GPU that is not there.
 *
 * The sandbox has the GPU's topology, and /dev/zero for its devices. This program is the rest of the
 * driver: it is linked with -rdynamic, so its functions come before those of libc, libdrm and HIP.
 * Work on a queue is marked as done, and never run. Each step has SECONDS to finish.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { GPU_ID = 1 }; /* as in the topology */

/* The queues. The layouts are those of the HSA specification. */

struct signal { int64_t kind; _Atomic int64_t value; };
struct packet { _Atomic uint8_t type; uint8_t rest[55]; struct signal *completion; };
enum { EMPTY_PACKET = 1, MOST_QUEUES = 128 };

struct new_queue {
    struct packet *ring;
    _Atomic uint64_t *written, *read;
    uint64_t doorbell;
    uint32_t ring_bytes, gpu, type, percentage, priority, id;
};

static struct new_queue queues[MOST_QUEUES];
static uint32_t queue_count;
static pthread_mutex_t driver = PTHREAD_MUTEX_INITIALIZER;

static void complete_packets(struct new_queue *queue) {
    size_t capacity = queue->ring_bytes / sizeof(struct packet);
    for (uint64_t next = *queue->read; next < *queue->written; next++) {
        struct packet *packet = queue->ring + next % capacity;
        if (packet->type == EMPTY_PACKET) break; /* it is still being filled in */
        struct signal *completion = packet->completion;
        packet->type = EMPTY_PACKET;
        *queue->read = next + 1;
        if (completion) completion->value--;
    }
}

/* A doorbell is plain memory here, so nothing tells us of new work. */
static void *poll_queues(void *nothing) {
    while (usleep(100) == 0 || errno == EINTR) {
        pthread_mutex_lock(&driver);
        for (uint32_t id = 0; id < queue_count; id++)
            if (queues[id].ring) complete_packets(&queues[id]);
        pthread_mutex_unlock(&driver);
    }
    return nothing;
}

/* The requests to /dev/kfd. The layouts are the beginnings of those in Linux's kfd_ioctl.h. */

static int get_version(void *argument) {
    struct { uint32_t major, minor; } *version = argument;
    version->major = 1;
    version->minor = 11;
    return 0;
}

static int create_queue(void *argument) {
    enum { COMPUTE_QUEUE = 2 };
    struct new_queue *queue = argument;
    if (queue->type != COMPUTE_QUEUE || queue_count == MOST_QUEUES) return ENOSYS;
    queue->id = queue_count++;
    queue->doorbell = queue->id * sizeof(uint64_t);
    queues[queue->id] = *queue;
    return 0;
}

static int destroy_queue(void *argument) {
    uint32_t *id = argument;
    if (*id >= queue_count) return EINVAL;
    queues[*id].ring = NULL;
    return 0;
}

static int get_clocks(void *argument) {
    struct { uint64_t gpu, cpu, system, hertz; } *clocks = argument;
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    clocks->hertz = 1000 * 1000 * 1000;
    clocks->gpu = clocks->cpu = clocks->system = time.tv_sec * clocks->hertz + time.tv_nsec;
    return 0;
}

static int create_event(void *argument) {
    static uint32_t count;
    struct { uint64_t page; uint32_t trigger, type, auto_reset, node, id, slot; } *event = argument;
    event->id = event->slot = ++count % 4096;
    return 0;
}

/* No interrupt ever comes. After a time-out, the runtime looks at the signal itself. */
static int wait_for_events(void *argument) {
    enum { TIMED_OUT = 1 };
    struct { uint64_t events; uint32_t count, all, milliseconds, result; } *wait = argument;
    wait->result = TIMED_OUT;
    pthread_mutex_unlock(&driver);
    usleep(500);
    pthread_mutex_lock(&driver);
    return 0;
}

static int get_address_ranges(void *argument) {
    struct range { uint64_t first, last; };
    struct device { struct range local, scratch, global; uint32_t gpu; };
    struct { struct device *devices; uint32_t count; } *request = argument;
    if (request->count) {
        *request->devices = (struct device){
            .local = {0x1000000000000, 0x10000ffffffff},
            .scratch = {0x2000000000000, 0x20000ffffffff},
            .global = {0x10000, 0x7fffffffffff},
            .gpu = GPU_ID,
        };
    }
    request->count = 1;
    return 0;
}

static int allocate(void *argument) {
    static uint64_t count;
    struct { uint64_t address, size, handle, offset_for_mmap; } *memory = argument;
    memory->handle = ++count;
    memory->offset_for_mmap = 0;
    return 0;
}

static int map_or_unmap(void *argument) {
    struct { uint64_t handle, gpus; uint32_t wanted, done; } *mapping = argument;
    mapping->done = mapping->wanted;
    return 0;
}

static int set_xnack(void *argument) {
    int32_t *mode = argument;
    if (*mode < 0) *mode = 0; /* a question */
    return 0;
}

static int get_free_memory(void *argument) {
    uint64_t *bytes = argument;
    *bytes = UINT64_C(4) << 30;
    return 0;
}

static int (*const requests[256])(void *) = {
    [1] = get_version,      [2] = create_queue,        [3] = destroy_queue, [5] = get_clocks,
    [8] = create_event,     [12] = wait_for_events,    [20] = get_address_ranges,
    [22] = allocate,        [24] = map_or_unmap,       [25] = map_or_unmap,
    [33] = set_xnack,       [35] = get_free_memory,
};

/* Any other request to the driver succeeds, and does nothing. */
int ioctl(int file, unsigned long request, void *argument) {
    uint8_t kind = request >> 8, number = request;
    if (kind != 'K') return syscall(SYS_ioctl, file, request, argument);
    pthread_mutex_lock(&driver);
    int error = requests[number] ? requests[number](argument) : 0;
    pthread_mutex_unlock(&driver);
    if (error) errno = error;
    return error ? -1 : 0;
}

/* libdrm_amdgpu, as far as the runtime asks it. */

static int render_node;

int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **device) {
    render_node = dup(file);
    *major = 3;
    *minor = 57;
    *device = &render_node;
    return 0;
}

int amdgpu_device_deinitialize(void *device) { return 0; }
int amdgpu_device_get_fd(void *device) { return render_node; }
const char *amdgpu_get_marketing_name(void *device) { return "Simulated GPU"; }

int amdgpu_query_gpu_info(void *device, void *answer) {
    struct info { uint8_t before[72]; uint32_t counter_khz; uint8_t after[340]; };
    *(struct info *)answer = (struct info){.counter_khz = 1000 * 1000};
    return 0;
}

int amdgpu_query_info(void *device, unsigned question, unsigned size, void *answer) {
    memset(answer, 0, size);
    return 0;
}

/* The kernels. A library hands each of them to HIP while it is opened. */

struct kernel { void *stub; const char *owner; struct kernel *next; };
static struct kernel *kernels;

typedef void registration(void *, void *, char *, char *, unsigned, void *, void *, void *, void *, void *);

void __hipRegisterFunction(void *bundle, void *stub, char *symbol, char *name, unsigned threads,
                           void *thread, void *block, void *block_size, void *grid_size, void *warp) {
    static registration *in_hip;
    static Dl_info caller;
    static void *last_bundle;
    if (bundle != last_bundle) dladdr(name, &caller);
    last_bundle = bundle;
    if (!in_hip) in_hip = dlsym(dlopen(caller.dli_fname, RTLD_NOW | RTLD_NOLOAD), __func__);
    struct kernel *kernel = malloc(sizeof *kernel);
    *kernel = (struct kernel){stub, caller.dli_fname, kernels};
    kernels = kernel;
    in_hip(bundle, stub, symbol, name, threads, thread, block, block_size, grid_size, warp);
}

static void *library;

static void fail(const char *cause) {
    printf("error: %s\n", cause);
    fflush(stdout);
    _exit(1);
}

static void *from_hip(const char *name) { return dlsym(library, name) ?: (fail(dlerror()), NULL); }

static void check(int status) {
    const char *(*name_of)(int) = from_hip("hipGetErrorName");
    if (status) fail(name_of(status));
}

static void load(struct kernel *kernel) {
    int (*get_attributes)(void *, void *) = from_hip("hipFuncGetAttributes");
    uint64_t attributes[64];
    check(get_attributes(attributes, kernel->stub));
}

int main(int count, char **arguments) {
    unsigned seconds = atoi(arguments[2]), loaded = 0;
    pthread_t poller;
    pthread_create(&poller, NULL, poll_queues, NULL);
    alarm(seconds);
    library = dlopen(arguments[1], RTLD_NOW);
    if (!library) fail(dlerror());
    for (struct kernel *kernel = kernels; kernel; kernel = kernel->next) {
        if (strcmp(kernel->owner, arguments[1]) != 0) continue; /* of a library that it links */
        alarm(seconds);
        load(kernel);
        loaded++;
    }
    printf("%u kernels load\n", loaded);
    fflush(stdout);
    _exit(0); /* taking the GPU down is no part of the question */
}
