/* The kernels that a context has had compiled, for formulas and from users. They stay loaded until it closes.
 */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/cuda.h"
#include "backend/cuda/nvrtc.h"
#include "backend/cuda/source.h"
#include "base/attributes.h"

/* A formula's key is its recipe and steps, which are quicker to come by than its source. A user's kernel has
 * its source, which has no NUL where a recipe has many. */
typedef struct {
    const void *key;
    size_t key_bytes;
    CUmodule module;
    CUfunction function;
    char own_key[];
} compiled;

static int by_key(const void *left, const void *right)
{
    const compiled *a = left, *b = right;
    if (a->key_bytes != b->key_bytes)
        return a->key_bytes < b->key_bytes ? -1 : 1;
    return memcmp(a->key, b->key, a->key_bytes);
}

static CUfunction find(cuda_context *cuda, const void *key, size_t key_bytes)
{
    compiled **found = tfind(&(compiled){.key = key, .key_bytes = key_bytes}, &cuda->compiled, by_key);
    return found ? (*found)->function : NULL;
}

static void drop(void *entry)
{
    compiled *kernel = entry;
    if (kernel->module)
        cudev_cu.cuModuleUnload(kernel->module);
    free(kernel);
}

void cudev_cuda_drop_compiled(cuda_context *cuda)
{
    tdestroy(cuda->compiled, drop);
}

static cudev_status load(cuda_context *cuda, cudev_source source, compiled *kernel, cudev_error *err)
{
    int major, minor;
    char *binary;
    CUmodule module;
    CUDEV_TRY(CU(cuDeviceGetAttribute, &major, CUDEV_ATTR_compute_capability_major, cuda->ordinal));
    CUDEV_TRY(CU(cuDeviceGetAttribute, &minor, CUDEV_ATTR_compute_capability_minor, cuda->ordinal));
    source.sm = 10 * major + minor;
    CUDEV_TRY(cudev_nvrtc_compile(&source, &binary, err));
    cudev_status status = CU(cuModuleLoadData, &module, cudev_nvrtc_image(binary));
    if (status == CUDEV_OK) {
        kernel->module = module;
        status = CU(cuModuleGetFunction, &kernel->function, module, binary);
    }
    free(binary);
    return status;
}

static cudev_status add(cuda_context *cuda, const void *key, size_t key_bytes, cudev_source source,
                        CUfunction *function, cudev_error *err)
{
    compiled *kernel = calloc(1, sizeof *kernel + key_bytes);
    if (!kernel)
        return cudev_error_no_host_memory(err);
    kernel->key = memcpy(kernel->own_key, key, key_bytes);
    kernel->key_bytes = key_bytes;
    cudev_status status = load(cuda, source, kernel, err);
    if (status == CUDEV_OK && !tsearch(kernel, &cuda->compiled, by_key))
        status = cudev_error_no_host_memory(err);
    *function = kernel->function;
    if (status != CUDEV_OK)
        drop(kernel);
    return status;
}

static cudev_status find_for_recipe(cuda_context *cuda, const cudev_recipe *recipe,
                                    const cudev_formula *formulas, CUfunction *function, cudev_error *err)
{
    char key[sizeof *recipe + 2 * sizeof formulas->steps], *end = mempcpy(key, recipe, sizeof *recipe);
    for (int i = 0; i < 2 && recipe->formulas[i].step_count; i++)
        end = mempcpy(end, formulas[i].steps, (size_t)formulas[i].step_count * sizeof(cudev_step));
    *function = find(cuda, key, (size_t)(end - key));
    if (*function)
        return CUDEV_OK;

    char *text = cudev_source_of_recipe(recipe, formulas);
    if (!text)
        return cudev_error_no_host_memory(err);
    cudev_source source = {.text = text, .kernel = cudev_recipe_kernel(recipe)};
    cudev_status status = add(cuda, key, (size_t)(end - key), source, function, err);
    free(text);
    return status == CUDEV_OK ? CUDEV_OK : cudev_error_wrap(err, "cannot compile the expression");
}

/* Whether the `pack` elements from that index are aligned to their own size, or to a whole pack's. */
static bool starts_pack(const void *data, cudev_dtype dtype, int64_t index, int64_t pack)
{
    size_t size = cudev_dtype_size(dtype), bytes = (size_t)pack * size;
    size_t alignment = bytes < CUDEV_PACK_BYTES ? bytes : CUDEV_PACK_BYTES;
    return (((uintptr_t)data + (size_t)index * size) & (alignment - 1)) == 0;
}

static bool starts_pack_in_all(const cudev_formula *formula, int64_t index, int64_t pack)
{
    for (const cudev_step *step = formula->steps; step < formula->steps + formula->step_count; step++)
        if (step->operation == CUDEV_READ_ALL &&
            !starts_pack(formula->operands[step->inputs[0]].data, step->dtype, index, pack))
            return false;
    return true;
}

/* Fills in the operands, and returns whether the formula is packed. Packs start where they do in `out`, if
 * there is one. */
static bool arrange(const cudev_formula *formula, const void *out, cudev_operands *operands)
{
    int64_t pack = CUDEV_PACK_BYTES / (int64_t)cudev_dtype_size(formula->dtype);
    operands->cols = (uint64_t)formula->cols;
    operands->reciprocal = operands->cols ? UINT64_MAX / operands->cols : 0;
    memcpy(operands->operands, formula->operands, (size_t)formula->operand_count * sizeof(cudev_operand));
    operands->head = 0;
    for (int64_t head = 0; head < pack; head++) {
        if (out && !starts_pack(out, formula->dtype, head, pack))
            continue;
        bool is_packed = starts_pack_in_all(formula, head, pack);
        if (is_packed || out) {
            operands->head = head;
            return is_packed;
        }
    }
    return false;
}

cudev_status cudev_cuda_find_reduction(cuda_context *cuda, const cudev_reduction *work,
                                       cudev_traversal traversal, CUfunction *function,
                                       cudev_operands operands[2], cudev_error *err)
{
    cudev_recipe recipe = {.task = CUDEV_REDUCES,
                           .traversal = traversal,
                           .reducer = cudev_ops[work->op].reducer,
                           .dtype = work->dtype};
    int count = cudev_ops[work->op].flags & CUDEV_TAKES_SECOND ? 2 : 1;
    for (int i = 0; i < count; i++) {
        recipe.formulas[i].step_count = work->formulas[i].step_count;
        recipe.formulas[i].is_packed = arrange(&work->formulas[i], NULL, &operands[i]);
    }
    return find_for_recipe(cuda, &recipe, work->formulas, function, err);
}

cudev_status cudev_cuda_find_assignment(cuda_context *cuda, const cudev_formula *formula, const void *out,
                                        CUfunction *function, cudev_operands *operands, cudev_error *err)
{
    cudev_recipe recipe = {.task = CUDEV_ASSIGNS,
                           .dtype = formula->dtype,
                           .formulas = {{formula->step_count, arrange(formula, out, operands)}}};
    return find_for_recipe(cuda, &recipe, formula, function, err);
}

cudev_status cudev_cuda_compile(cudev_context *context, const char *source, const char *name,
                                const cudev_signature *signature, void **kernel, cudev_error *err)
{
    char *text = cudev_source_with_checks(source, name, signature);
    if (!text)
        return cudev_error_no_host_memory(err);
    cudev_source checked = {text, name, .is_users = true, .may_include_files = strstr(source, "include")};
    CUfunction function = find(as_cuda(context), text, strlen(text));
    cudev_status status = CUDEV_OK;
    if (!function)
        status = add(as_cuda(context), text, strlen(text), checked, &function, err);
    *kernel = function;
    free(text);
    return status;
}
