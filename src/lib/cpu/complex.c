/* The transcendental functions of complex numbers, by the C library, which knows their branch cuts
 * and infinities. They are computed in f64. */
#include <complex.h>
#include <math.h>

#include "cpu/kernels.h"

typedef double _Complex number;

/* As in NumPy, a small whole power is a product, so that (1 + 1j) ** 2 is exact. */
static number power(number x, number y)
{
    enum { MOST_MULTIPLIED = 100 };
    number product = 1;
    if (y == 0)
        return 1;
    if (x == 0)
        return creal(y) > 0 ? 0 : __builtin_complex((double)NAN, (double)NAN);
    if (cimag(y) != 0 || fabs(creal(y)) >= MOST_MULTIPLIED || creal(y) != trunc(creal(y)))
        return cpow(x, y);
    for (int left = (int)fabs(creal(y)); left > 0; left /= 2, x *= x)
        if (left % 2)
            product *= x;
    return creal(y) < 0 ? 1 / product : product;
}

#define KERNEL(name, type, expression)                                                            \
    static bool name(void *restrict out, const void *restrict first, const void *restrict second, \
                     const void *restrict third, int64_t count)                                   \
    {                                                                                             \
        const type *x = first, *y = second;                                                       \
        (void)y;                                                                                  \
        (void)third;                                                                              \
        for (int64_t i = 0; i < count; i++)                                                       \
            ((type *)out)[i] = (type)(expression);                                                \
        return true;                                                                              \
    }
#define KERNELS(id, expression) \
    KERNEL(c64_##id, float _Complex, expression) KERNEL(c128_##id, number, expression)
#define ROW(id, expression) [OP_##id] = {c64_##id, c128_##id},

/* clang-format off */
#define FUNCTIONS(X) \
    X(SQRT, csqrt(x[i])) X(LOG, clog(x[i])) X(POWER, power(x[i], y[i])) \
    X(SIN, csin(x[i])) X(COS, ccos(x[i])) X(TAN, ctan(x[i])) \
    X(ASIN, casin(x[i])) X(ACOS, cacos(x[i])) X(ATAN, catan(x[i])) \
    X(SINH, csinh(x[i])) X(COSH, ccosh(x[i])) X(TANH, ctanh(x[i])) \
    X(ASINH, casinh(x[i])) X(ACOSH, cacosh(x[i])) X(ATANH, catanh(x[i]))
/* clang-format on */

FUNCTIONS(KERNELS)

map_kernel *complex_map(enum op op, tnsr_dtype dtype)
{
    static map_kernel *const kernels[OP_COUNT][2] = {FUNCTIONS(ROW)};
    return kernels[op][dtype == TNSR_C128];
}
