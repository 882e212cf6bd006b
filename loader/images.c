/* Arguments that a kernel takes as images. Each lies over a whole buffer, from its start to the end of the tensor,
 * since images over sub-buffers are faulty on some drivers. */
#include "reader.h"
#include "runtime.h"

gfb_status gfbi_read_images(Reader *reader) {
  const Table *table = &reader->tables[GFB_SECTION_IMAGES];
  const gfb_file_image *records = table->records;
  for (uint32_t i = 0; i < table->count; i++) {
    REQUIRE(reader, records[i].argument < reader->tables[GFB_SECTION_ARGUMENTS].next, "an image is no argument");
    gfb_argument *argument = &reader->arguments[records[i].argument];
    /* Any other is of a target that was set aside, and was never read. */
    if (argument->kind == GFB_ARGUMENT_BUFFER && argument->access == GFB_READ) argument->kind = GFB_ARGUMENT_IMAGE;
  }
  return GFB_OK;
}

gfb_status gfbi_create_image(gfb_runtime *runtime, const gfb_tensor *tensor, cl_mem buffer, size_t offset,
                             cl_mem *image, gfb_error *error) {
  if (!runtime->cl.CreateImage) return FAIL(error, GFB_ERROR_NO_TARGET, "it needs clCreateImage, which is missing");
  cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
  if (tensor->type == GFB_FLOAT32) format.image_channel_data_type = CL_FLOAT;
  if (tensor->type == GFB_FLOAT16) format.image_channel_data_type = CL_HALF_FLOAT;
  size_t texel_bytes = GFB_FILE_TEXEL_BYTES(tensor->type == GFB_FLOAT16);
  cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                         .image_width = (offset + (size_t)tensor->size) / texel_bytes};
  shape.buffer = buffer;
  cl_int code = CL_SUCCESS;
  *image = runtime->cl.CreateImage(runtime->info.cl_context, CL_MEM_READ_ONLY, &format, &shape, NULL, &code);
  gfb_status status = check_driver(error, code, "CreateImage");
  if (status) gfbi_extend_error(error, " (%" PRIu64 " texels)", (uint64_t)shape.image_width);
  return status;
}
