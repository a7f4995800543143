#include "backend/cuda/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *finish(FILE *out, char **text)
{
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return *text;
    free(*text);
    return NULL;
}

static void write_operand(FILE *out, int at, const cudev_step *step)
{
    static const char *const methods[] = {[CUDEV_NUMBER] = "number",
                                          [CUDEV_READ_ALL] = "read_all",
                                          [CUDEV_READ_ROW] = "read_row",
                                          [CUDEV_READ_COLUMN] = "read_column",
                                          [CUDEV_READ_ONE] = "read_one"};
    fprintf(out, "        auto v%d = place.template %s<%s>(%d);\n", at, methods[step->operation],
            cudev_dtype_names[step->dtype], step->inputs[0]);
}

/* The value of a step, for the i-th of the neighbours. */
static void write_value(FILE *out, const cudev_formula *formula, int at)
{
    fprintf(out, "v%d%s", at, formula->steps[at].operation > CUDEV_NUMBER ? "[i]" : "");
}

static void write_operation(FILE *out, const cudev_formula *formula, int at)
{
    const cudev_step *step = &formula->steps[at];
    const cudev_operation_info *info = &cudev_operations[step->operation];
    fprintf(out, "            auto v%d = op::%s(", at, info->function);
    for (int i = 0; i < info->inputs; i++) {
        fprintf(out, "%sconvert<%s>(", i ? ", " : "", cudev_dtype_names[cudev_step_input_type(step, i)]);
        write_value(out, formula, step->inputs[i]);
        fprintf(out, ")");
    }
    fprintf(out, ");\n");
}

/* A reduction has a copy of its formula for each element of a run. */
static bool is_too_long_to_unroll(const cudev_formula *formula)
{
    size_t cost = 0;
    for (const cudev_step *step = formula->steps; step < formula->steps + formula->step_count; step++) {
        if (step->operation >= CUDEV_NUMBER)
            continue;
        bool is_costly =
            cudev_operations[step->operation].rule == CUDEV_GIVES_REAL && step->operation != CUDEV_SQUARE;
        cost += is_costly ? CUDEV_COST_OF_FUNCTION : 1;
    }
    return cost * CUDEV_ROW_RUN(cudev_dtype_size(formula->dtype)) > CUDEV_MOST_UNROLLED_COST;
}

static void write_formula(FILE *out, const char *name, const cudev_formula *formula, bool is_packed)
{
    bool is_long = is_too_long_to_unroll(formula);
    fprintf(out,
            "struct %s {\n"
            "    using Element = %s;\n"
            "    static constexpr int OPERANDS = %d;\n"
            "    static constexpr bool PACKED = %d;\n"
            "    template <class At> static __device__ %s void compute(At place, Element::Stored *out)\n"
            "    {\n"
            "        constexpr int N = At::COUNT;\n",
            name, cudev_dtype_names[formula->dtype], formula->operand_count, is_packed,
            is_long ? "__noinline__" : "__forceinline__");
    for (int at = 0; at < formula->step_count; at++)
        if (formula->steps[at].operation >= CUDEV_NUMBER)
            write_operand(out, at, &formula->steps[at]);
    fprintf(out, "#pragma unroll %s\n        for (int i = 0; i < N; i++) {\n", is_long ? "1" : "N");
    for (int at = 0; at < formula->step_count; at++)
        if (formula->steps[at].operation < CUDEV_NUMBER)
            write_operation(out, formula, at);
    fprintf(out, "            out[i] = to_stored<Element>(");
    write_value(out, formula, formula->step_count - 1);
    fprintf(out, ");\n        }\n    }\n};\n");
}

const char *cudev_recipe_kernel(const cudev_recipe *recipe)
{
    if (recipe->task == CUDEV_ASSIGNS)
        return "each_assign";
    return cudev_reducers[recipe->reducer].kernels[recipe->traversal];
}

char *cudev_source_of_recipe(const cudev_recipe *recipe, const cudev_formula *formulas)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    fprintf(out, "#include \"kernels/formula.cuh\"\n");
    write_formula(out, "X", &formulas[0], recipe->formulas[0].is_packed);
    const char *parameters = "Operands<X::OPERANDS> x", *reader = "FormulaReader<X>{x}";
    if (recipe->formulas[1].step_count) {
        write_formula(out, "Y", &formulas[1], recipe->formulas[1].is_packed);
        parameters = "Operands<X::OPERANDS> x, Operands<Y::OPERANDS> y";
        reader = "TwoReaders<FormulaReader<X>, FormulaReader<Y>>{{x}, {y}}";
    }
    const char *kernel = cudev_recipe_kernel(recipe);
    if (recipe->task == CUDEV_ASSIGNS) {
        fprintf(out, "KERNEL %s(uint64_t out, int64_t count, %s) { assign(out, count, %s); }\n", kernel,
                parameters, reader);
        return finish(out, &text);
    }
    /* A kernel is named shape_Reducer. */
    const char *shape = cudev_reducers[recipe->reducer].reduces == CUDEV_WHOLE_ONLY ? "whole_" : kernel;
    fprintf(out, "KERNEL %s(const cudev_launch launch, %s) { reduce_%.*s<%s<X::Element>>(launch, %s); }\n",
            kernel, parameters, (int)(strrchr(shape, '_') - shape), shape, strrchr(kernel, '_') + 1, reader);
    return finish(out, &text);
}

char *cudev_source_with_checks(const char *source, const char *kernel, const cudev_signature *signature)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    /* All but the last line come before the source, out of its macros' reach. */
    fprintf(out,
            "#include \"kernels/signature.cuh\"\n"
            "#line 1 \"m:kernel\"\n"
            "namespace cudev_signature { template <class Kernel> struct Check {\n"
            "static_assert(count(Kernel()) == %d, \"the kernel does not have %d parameters\");\n",
            signature->count, signature->count);
    for (int i = 0; i < signature->count; i++) {
        const char *type = cudev_dtype_names[signature->parameters[i].dtype];
        const char *star = signature->parameters[i].is_array ? "*" : "";
        fprintf(out, "static_assert(fits<%d, %s%s>(Kernel()), \"parameter %d of the kernel is not %s%s\");\n",
                i, type, star, i + 1, type, star);
    }
    fprintf(out,
            "}; }\n"
            "template <class Kernel> constexpr int cudev_checked = sizeof(cudev_signature::Check<Kernel>);\n"
            "#line 1 \"kernel.cu\"\n%s\n\n"
            "#line 1 \"m:kernel\"\nstatic_assert(cudev_checked<decltype(&%s)>);\n",
            source, kernel);
    return finish(out, &text);
}
