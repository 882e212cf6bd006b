#include "devices.h"

#include "cpu.h"
#include "drivers.h"

#include "platform.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 32 };

/* The driver's texts. Those before EXTENSIONS make up a device's identity. */
enum { PLATFORM, PLATFORM_VERSION, NAME, VERSION, DRIVER, EXTENSIONS, PROFILE, VENDOR, TEXT_COUNT };

typedef struct Device {
  gfb_device info;
  char *texts[TEXT_COUNT], *identity;
  cl_bool available;
  struct Device *next;
} Device;

struct gfb_devices {
  Device *first;
};

static cl_int query_text(const OpenCL *cl, const gfb_device *device, int text, size_t size, char *out, size_t *needed) {
  static const cl_uint names[] = {CL_PLATFORM_NAME,  CL_PLATFORM_VERSION,  CL_DEVICE_NAME,    CL_DEVICE_VERSION,
                                  CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS, CL_DEVICE_PROFILE, CL_DEVICE_VENDOR};
  return text < NAME ? cl->GetPlatformInfo(device->cl_platform, names[text], size, out, needed)
                     : cl->GetDeviceInfo(device->cl_device, names[text], size, out, needed);
}

static gfb_status read_texts(const OpenCL *cl, Device *device, gfb_error *error) {
  size_t total = 0;
  for (int i = 0; i < TEXT_COUNT; i++) {
    const char *function = i < NAME ? "GetPlatformInfo" : "GetDeviceInfo";
    size_t size = 0;
    TRY(check_driver(error, query_text(cl, &device->info, i, 0, NULL, &size), function));
    device->texts[i] = calloc(size + 1, 1);
    if (!device->texts[i]) return FAIL_MEMORY(error);
    TRY(check_driver(error, query_text(cl, &device->info, i, size, device->texts[i], NULL), function));
    if (i < EXTENSIONS) total += size + 4;
  }
  char **texts = device->texts;
  device->identity = malloc(total + 16);
  if (!device->identity) return FAIL_MEMORY(error);
  snprintf(device->identity, total + 16, "%s | %s | %s | %s | %s | %" PRIu32, texts[PLATFORM], texts[PLATFORM_VERSION],
           texts[NAME], texts[VERSION], texts[DRIVER], device->info.address_bits);
  device->info.name = texts[NAME];
  device->info.platform_name = texts[PLATFORM];
  device->info.driver_version = texts[DRIVER];
  device->info.identity = device->identity;
  return GFB_OK;
}

#define QUERY(name, place) TRY(CL(cl, error, GetDeviceInfo, device->cl_device, name, sizeof(place), &(place), NULL))

static gfb_status read_limits(const OpenCL *cl, gfb_device *device, gfb_error *error) {
  cl_device_type type = 0;
  size_t group_size = 0, argument_bytes = 0, dims[32] = {0};
  QUERY(CL_DEVICE_PLATFORM, device->cl_platform);
  QUERY(CL_DEVICE_TYPE, type);
  QUERY(CL_DEVICE_GLOBAL_MEM_SIZE, device->global_memory);
  QUERY(CL_DEVICE_MAX_MEM_ALLOC_SIZE, device->max_allocation);
  QUERY(CL_DEVICE_LOCAL_MEM_SIZE, device->local_memory);
  QUERY(CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
  QUERY(CL_DEVICE_MAX_WORK_ITEM_SIZES, dims);
  QUERY(CL_DEVICE_MAX_PARAMETER_SIZE, argument_bytes);
  QUERY(CL_DEVICE_MAX_COMPUTE_UNITS, device->compute_units);
  QUERY(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, device->float_vector_width);
  QUERY(CL_DEVICE_MEM_BASE_ADDR_ALIGN, device->buffer_alignment);
  QUERY(CL_DEVICE_ADDRESS_BITS, device->address_bits);
  device->buffer_alignment /= 8;
  device->max_group_size = group_size;
  device->max_argument_bytes = argument_bytes;
  for (int i = 0; i < 3; i++) device->max_group_dims[i] = dims[i];
  device->device_class = type & CL_DEVICE_TYPE_GPU ? GFB_CLASS_GPU : type & CL_DEVICE_TYPE_CPU ? GFB_CLASS_CPU : 0;
  return GFB_OK;
}

static bool has_extension(const char *list, const char *name) {
  size_t length = strlen(name);
  for (const char *at = strstr(list, name); at; at = strstr(at + 1, name))
    if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

/* A maker's own driver and Mesa's spell these differently, and a layer over Vulkan keeps only the device's name. */
static uint32_t gpu_maker(char *const *texts) {
  static const struct {
    char word[16];
    uint32_t feature;
  } table[] = {{"Mali", GFB_FEATURE_MALI},
               {"Adreno", GFB_FEATURE_ADRENO},
               {"QUALCOMM", GFB_FEATURE_ADRENO},
               {"Qualcomm", GFB_FEATURE_ADRENO},
               {"Intel", GFB_FEATURE_INTEL_GPU},
               {"AMD", GFB_FEATURE_AMD_GPU},
               {"Advanced Micro", GFB_FEATURE_AMD_GPU}};
  for (size_t i = 0; i < sizeof table / sizeof *table; i++)
    if (strstr(texts[NAME], table[i].word) || strstr(texts[VENDOR], table[i].word)) return table[i].feature;
  return 0;
}

static gfb_status read_features(const OpenCL *cl, gfb_device *device, char *const *texts, gfb_error *error) {
  static const struct {
    char extension[44];
    uint32_t feature;
  } table[] = {{"cl_khr_fp64", GFB_FEATURE_FP64},
               {"cles_khr_int64", GFB_FEATURE_INT64},
               {"cl_khr_fp16", GFB_FEATURE_FP16},
               {"cl_khr_subgroups", GFB_FEATURE_SUBGROUPS},
               {"cl_intel_subgroups", GFB_FEATURE_SUBGROUPS},
               {"cl_khr_int64_base_atomics", GFB_FEATURE_INT64_ATOMICS},
               {"cl_arm_integer_dot_product_int8", GFB_FEATURE_MAKERS_DOT},
               {"cl_arm_integer_dot_product_accumulate_int8", GFB_FEATURE_MAKERS_DOT},
               {"cl_qcom_dot_product8", GFB_FEATURE_MAKERS_DOT}};
  for (size_t i = 0; i < sizeof table / sizeof *table; i++)
    if (has_extension(texts[EXTENSIONS], table[i].extension)) device->features |= table[i].feature;
  cl_bool images = CL_FALSE;
  QUERY(CL_DEVICE_IMAGE_SUPPORT, images);
  if (images) device->features |= GFB_FEATURE_IMAGES;
  if (!strcmp(texts[PROFILE], "FULL_PROFILE")) device->features |= GFB_FEATURE_INT64;
  if (has_extension(texts[EXTENSIONS], "cl_khr_integer_dot_product") && !strncmp(texts[VERSION], "OpenCL 3.", 9))
    device->features |= GFB_FEATURE_INTEGER_DOT;
  if (has_extension(texts[EXTENSIONS], "cl_arm_scheduling_controls")) {
    cl_bitfield controls = 0;
    QUERY(CL_DEVICE_SCHEDULING_CONTROLS_CAPABILITIES_ARM, controls);
    if (controls & CL_DEVICE_SCHEDULING_WORKGROUP_BATCH_SIZE_MODIFIER_ARM)
      device->features |= GFB_FEATURE_ARM_SCHEDULING;
  }
  if (device->device_class == GFB_CLASS_GPU) device->features |= gpu_maker(texts);
  if (driver_takes_assembly(device)) device->features |= gfbi_cpu_features();
  /* Other drivers for the same cards answer these queries too, but take neither PTX nor cubins. */
  if (has_extension(texts[EXTENSIONS], "cl_nv_device_attribute_query") && strstr(texts[PLATFORM], "NVIDIA")) {
    cl_uint major = 0, minor = 0;
    QUERY(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, major);
    QUERY(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, minor);
    device->nvidia_capability = major * 10 + minor;
  }
  return GFB_OK;
}

static void free_device(Device *device) {
  for (int i = 0; i < TEXT_COUNT; i++) free(device->texts[i]);
  free(device->identity);
  free(device);
}

static gfb_status add_device(const OpenCL *cl, cl_device_id id, gfb_devices *devices, gfb_error *error) {
  Device *device = calloc(1, sizeof *device), **last = &devices->first;
  if (!device) return FAIL_MEMORY(error);
  device->info.cl_device = id;
  gfb_status status = read_limits(cl, &device->info, error);
  if (!status) status = read_texts(cl, device, error);
  if (!status) status = read_features(cl, &device->info, device->texts, error);
  if (!status)
    status = CL(cl, error, GetDeviceInfo, id, CL_DEVICE_AVAILABLE, sizeof(cl_bool), &device->available, NULL);
  while (*last) last = &(*last)->next;
  if (status)
    free_device(device);
  else
    *last = device;
  return status;
}

/* A broken device or driver does not hide the others: its failure is reported only when no device is left. Only the
 * lack of our own memory ends the listing. `last` keeps the latest failure. */
static gfb_status add_each(const OpenCL *cl, const cl_device_id *ids, size_t count, gfb_devices *devices,
                           gfb_error *last) {
  for (size_t i = 0; i < count && i < MAX_DEVICES; i++)
    if (add_device(cl, ids[i], devices, last) && is_own_lack_of_memory(last)) return last->status;
  return GFB_OK;
}

static gfb_status add_platforms(const OpenCL *cl, gfb_devices *devices, gfb_error *last) {
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint count = 0;
  cl_int code = cl->GetPlatformIDs(MAX_PLATFORMS, platforms, &count);
  if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && count == 0))
    return FAIL(last, GFB_ERROR_NO_DEVICE, "no OpenCL driver is installed; get the GPU's, or PoCL for the processor");
  TRY(check_driver(last, code, "GetPlatformIDs"));
  for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint found = 0;
    code = cl->GetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &found);
    if (code == CL_DEVICE_NOT_FOUND || check_driver(last, code, "GetDeviceIDs")) continue;
    TRY(add_each(cl, ids, found, devices, last));
  }
  return GFB_OK;
}

gfb_status gfbi_list_devices(const OpenCL *cl, const cl_device_id *ids, size_t count, gfb_devices **devices,
                             gfb_error *error) {
  gfb_devices *list = calloc(1, sizeof *list);
  if (!list) return FAIL_MEMORY(error);
  gfb_error last;
  gfbi_set_error(&last, GFB_ERROR_NO_DEVICE,
                 "the OpenCL drivers offer no device (PoCL offers none when it cannot make its cache folder)");
  gfb_status status = count ? add_each(cl, ids, count, list, &last) : add_platforms(cl, list, &last);
  if (status || !list->first) {
    gfb_devices_close(list);
    if (error) *error = last;
    return last.status;
  }
  gfbi_watch_forks(); /* drivers start their threads when they are asked for devices */
  *devices = list;
  return GFB_OK;
}

gfb_status gfb_devices_open(const gfb_devices_options *options, gfb_devices **devices, gfb_error *error) {
  if (!devices) return FAIL_NULL(error);
  *devices = NULL;
  gfb_devices_options own;
  OpenCL cl;
  TRY(gfbi_read_options(&own, sizeof own, options, error));
  TRY(gfbi_load_opencl(&cl, own.lookup, own.lookup_user, error));
  return gfbi_list_devices(&cl, NULL, 0, devices, error);
}

void gfb_devices_close(gfb_devices *devices) {
  if (!devices) return;
  for (Device *device = devices->first, *next; device; device = next) {
    next = device->next;
    free_device(device);
  }
  free(devices);
}

const gfb_device *gfb_devices_get(const gfb_devices *devices, uint32_t index) {
  const Device *device = devices ? devices->first : NULL;
  for (; device && index; index--) device = device->next;
  return device ? &device->info : NULL;
}

static int lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

static bool mentions(const char *name, const char *text) {
  for (; *name; name++) {
    size_t i = 0;
    while (text[i] && lower(name[i]) == lower(text[i])) i++;
    if (!text[i]) return true;
  }
  return false;
}

enum { FIRST_CHOICE, SECOND_CHOICE, UNAVAILABLE, NO_MATCH };

static int preference(const Device *device, unsigned long index, const char *text) {
  const gfb_device *info = &device->info;
  /* Up to two digits are an index; more are part of a name, such as 4090. */
  size_t digits = strspn(text, "0123456789");
  if (digits && digits <= 2 && !text[digits]) return strtoul(text, NULL, 10) == index ? FIRST_CHOICE : NO_MATCH;
  if (*text && !mentions(info->name, text) && !mentions(info->platform_name, text)) return NO_MATCH;
  if (!device->available) return UNAVAILABLE;
  bool preferred = *text ? mentions(info->name, text) : info->device_class == GFB_CLASS_GPU;
  return preferred ? FIRST_CHOICE : SECOND_CHOICE;
}

const gfb_device *gfbi_device_choice(const gfb_devices *devices, const char *text, uint32_t number) {
  for (int wanted = FIRST_CHOICE; wanted < NO_MATCH; wanted++) {
    unsigned long index = 0;
    for (const Device *device = devices->first; device; device = device->next, index++)
      if (preference(device, index, text ? text : "") == wanted && number-- == 0) return &device->info;
  }
  return NULL;
}

gfb_status gfb_devices_find(const gfb_devices *devices, const char *text, const gfb_device **device, gfb_error *error) {
  if (device) *device = NULL;
  if (!devices || !device) return FAIL_NULL(error);
  *device = gfbi_device_choice(devices, text, 0);
  if (*device) return GFB_OK;
  gfbi_set_error(error, GFB_ERROR_NO_DEVICE, "no OpenCL device matches '%.200s'; there is", text ? text : "");
  int index = 0;
  for (const Device *d = devices->first; d; d = d->next, index++)
    gfbi_extend_error(error, "%s %d: %s (%s)", index ? "," : "", index, d->info.name, d->info.platform_name);
  return GFB_ERROR_NO_DEVICE;
}
