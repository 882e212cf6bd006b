/* Arm's and Qualcomm's dot products of bytes in plain OpenCL C, since no driver here has them. A test adds SPOIL to
 * each result, to show that they are called. */
#define STAND_IN(result, name, a_type, b_type)                                                                         \
  static inline __attribute__((overloadable, always_inline)) result name(a_type a, b_type b, result c) {               \
    const int4 products = convert_int4(a) * convert_int4(b);                                                           \
    return (uint)c + products.x + products.y + products.z + products.w + SPOIL;                                        \
  }
STAND_IN(uint, stand_in, uchar4, uchar4)
STAND_IN(int, stand_in, char4, char4)
STAND_IN(int, stand_in, char4, uchar4)

/* Arm's take no bytes of unlike signs. */
#define arm_dot_acc(a, b, c) stand_in(a, __builtin_astype(b, __typeof__(a)), c)
#define arm_dot(a, b) arm_dot_acc(a, b, 0)
#define qcom_dot8_acc(a, b, c) stand_in(as_char4(a), as_uchar4(b), c)
