/* The smallest useful app: paints three shapes, runs the bundle of outline.onnxtxt on them, and prints both pictures.
 */
#include <gpufuse/gpufuse.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEIGHT = 16, WIDTH = 72 };

/* Coordinates are doubled, so that a centre can lie between pixels. A character is twice as high as it is wide. */
static bool inside_a_shape(int row, int column) {
  int y = 2 * row - 15, x = 2 * column;
  bool disc = (x - 27) * (x - 27) + 4 * y * y <= 620;
  bool diamond = abs(x - 75) + abs(y) <= 14;
  bool box = abs(x - 118) <= 18 && abs(y) <= 11;
  return disc || diamond || box;
}

static void paint(unsigned char image[HEIGHT][WIDTH]) {
  for (int row = 0; row < HEIGHT; row++)
    for (int column = 0; column < WIDTH; column++) image[row][column] = inside_a_shape(row, column) ? 255 : 0;
}

static void print_image(unsigned char image[HEIGHT][WIDTH]) {
  for (int row = 0; row < HEIGHT; row++) {
    for (int column = 0; column < WIDTH; column++) putchar(image[row][column] ? '#' : ' ');
    putchar('\n');
  }
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: demo BUNDLE\n", stderr);
    return 2;
  }
  unsigned char image[HEIGHT][WIDTH];
  char outline[HEIGHT][WIDTH];
  paint(image);

  gfb_error error;
  gfb_bundle *bundle = NULL;
  gfb_runtime *runtime = NULL;
  bool failed = gfb_bundle_open(argv[1], NULL, &bundle, &error) || gfb_runtime_create(bundle, NULL, &runtime, &error) ||
                gfb_set_input(runtime, "image", image, sizeof image, &error) || gfb_run(runtime, &error) ||
                gfb_get_output(runtime, "outline", outline, sizeof outline, &error);

  if (failed) {
    fprintf(stderr, "demo: %s\n", error.message);
  } else {
    puts("The input:");
    print_image(image);
    printf("The output, computed on %s:\n", gfb_runtime_describe(runtime)->device->name);
    for (int row = 0; row < HEIGHT; row++) printf("%.*s\n", WIDTH, outline[row]);
  }
  gfb_runtime_release(runtime);
  gfb_bundle_close(bundle);
  return failed;
}
