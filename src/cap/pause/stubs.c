/* A stub must get control back after the call, and yet leave the stack as its caller made it, since nobody
 * knows how many arguments lie there. So it keeps the return address in a record of its thread, to which a
 * register that calls preserve points. One record is enough: a call inside another is only passed on. Calls
 * and returns stay paired, as a shadow stack demands, and the unwinder is told where to look. */
#include "cap/pause/stubs.h"

#include "cap/pause/admission.h"
#include "cap/pause/gate.h"
#include "cap/pause/job.h"
#include "cap/support/say.h"

#if CAP_HAS_GATE

#define STUB_COUNT 4096
#define STUB_BYTES 16
#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)

/* clang-format off */
#ifdef __x86_64__

#define STUB "endbr64; movl $.Lindex, %r11d; jmp .Lenter\n"

#define EACH_VECTOR(move) ".irp n,0,1,2,3,4,5,6,7\n" move "\n.endr\n"

#define COMMON \
    "subq $184, %rsp; .cfi_adjust_cfa_offset 184\n" \
    EACH_VECTOR("movups %xmm\\n, 16*\\n(%rsp)") \
    "movq %rdi, 128(%rsp); movq %rsi, 136(%rsp); movq %rdx, 144(%rsp); movq %rcx, 152(%rsp)\n" \
    "movq %r8, 160(%rsp); movq %r9, 168(%rsp); movq %rax, 176(%rsp)\n" \
    "movl %r11d, %edi; call cap_enter_stub; movq %rax, %r11; movq %rdx, %r10\n" \
    EACH_VECTOR("movups 16*\\n(%rsp), %xmm\\n") \
    "movq 128(%rsp), %rdi; movq 136(%rsp), %rsi; movq 144(%rsp), %rdx; movq 152(%rsp), %rcx\n" \
    "movq 160(%rsp), %r8; movq 168(%rsp), %r9; movq 176(%rsp), %rax\n" \
    "addq $184, %rsp; .cfi_adjust_cfa_offset -184\n" \
    "testq %r10, %r10; jnz 1f; jmp *%r11\n" \
    "1: movq %rbx, 8(%r10); movq %r10, %rbx; .cfi_escape 0x10, 3, 2, 0x73, 8\n" /* rbx is at rbx + 8 */ \
    "popq (%rbx); .cfi_adjust_cfa_offset -8; .cfi_escape 0x10, 16, 2, 0x73, 0\n" /* and rip at rbx */ \
    "call *%r11\n" \
    "pushq (%rbx); .cfi_adjust_cfa_offset 8; .cfi_offset 16, -8\n" \
    "movq 8(%rbx), %rbx; .cfi_restore 3\n" \
    "pushq %rax; .cfi_adjust_cfa_offset 8\n" \
    "call cap_dismiss\n" \
    "popq %rax; .cfi_adjust_cfa_offset -8\n" \
    "ret\n"

#else

#define STUB "hint 34; mov x17, .Lindex; b .Lenter\n" /* the hint is bti c */

#define ARGUMENTS(pair, one) \
    pair " x0, x1, [sp, 16]; " pair " x2, x3, [sp, 32]; " pair " x4, x5, [sp, 48]\n" \
    pair " x6, x7, [sp, 64]; " one " x8, [sp, 80]\n" \
    pair " q0, q1, [sp, 96]; " pair " q2, q3, [sp, 128]; " pair " q4, q5, [sp, 160]\n" \
    pair " q6, q7, [sp, 192]\n"

#define COMMON \
    "str x30, [sp, -224]!; .cfi_adjust_cfa_offset 224; .cfi_offset 30, -224\n" \
    ARGUMENTS("stp", "str") \
    "mov w0, w17; bl cap_enter_stub; mov x16, x0; mov x17, x1\n" \
    ARGUMENTS("ldp", "ldr") \
    "ldr x30, [sp], 224; .cfi_adjust_cfa_offset -224; .cfi_restore 30\n" \
    "cbnz x17, 1f; br x16\n" \
    "1: stp x30, x19, [x17]; mov x19, x17\n" \
    ".cfi_escape 0x10, 30, 2, 0x83, 0; .cfi_escape 0x10, 19, 2, 0x83, 8\n" /* both are at x19 */ \
    "blr x16\n" \
    "ldp x30, x19, [x19]; .cfi_restore 19; .cfi_restore 30\n" \
    "stp x30, x0, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_offset 30, -16\n" \
    "bl cap_dismiss\n" \
    "ldp x30, x0, [sp], 16; .cfi_adjust_cfa_offset -16; .cfi_restore 30\n" \
    "ret\n"

#endif

__asm__(".pushsection .text\n"
        ".balign " TEXT(STUB_BYTES) "\n"
        ".globl cap_stubs; .hidden cap_stubs; .type cap_stubs, %function\n"
        "cap_stubs: .cfi_startproc\n"
        ".set .Lindex, 0\n"
        ".rept " TEXT(STUB_COUNT) "\n"
        STUB
        ".balign " TEXT(STUB_BYTES) "\n"
        ".set .Lindex, .Lindex + 1\n"
        ".endr\n"
        ".Lenter:\n"
        COMMON
        ".cfi_endproc; .size cap_stubs, . - cap_stubs\n"
        ".popsection\n");
/* clang-format on */

extern const char cap_stubs[STUB_COUNT][STUB_BYTES] __attribute__((visibility("hidden")));

typedef struct {
    _Atomic(void *) function; /* written last */
    cap_call_kind kind;
    char name[CAP_NAME_BYTES];
} target;

static target targets[STUB_COUNT];
static atomic_int targets_used;

static CUresult refuse(void)
{
    return CAP_REFUSED;
}

/* It comes back in two registers. With no record, the function returns straight to the program. */
typedef struct {
    void *function, *record;
} passage;

passage cap_enter_stub(int index);

__attribute__((used)) passage cap_enter_stub(int index)
{
    static _Thread_local void *record[2];
    const target *called = &targets[index];
    if (cap_is_inside)
        return (passage){called->function, NULL};
    if (!cap_admit_call(called->name, called->kind))
        return (passage){(void *)refuse, NULL};
    return (passage){called->function, record};
}

/* With no lock, which a fork could leave held. Two threads that race may get a stub each. */
void *cap_stub_for(const char *name, void *function, bool is_hooked)
{
    cap_call_kind kind = cap_kind_of(name, is_hooked);
    if (kind == CAP_UNGATED)
        return function;
    for (int i = 0; i < targets_used && i < STUB_COUNT; i++)
        if (targets[i].function == function && targets[i].kind == kind)
            return (void *)cap_stubs[i];
    int index = targets_used++;
    if (index >= STUB_COUNT) {
        CAP_SAY_ONCE(name,
                     " is refused: the driver has more functions than a job that can be paused may use");
        return (void *)refuse;
    }
    target *added = &targets[index];
    added->kind = kind;
    cap_copy_text(added->name, added->name + sizeof added->name, name);
    added->function = function;
    return (void *)cap_stubs[index];
}

bool cap_is_stub(const void *function)
{
    return (uintptr_t)function - (uintptr_t)cap_stubs < sizeof cap_stubs;
}

#else

void *cap_stub_for(const char *name, void *function, bool is_hooked)
{
    (void)name, (void)is_hooked;
    return function;
}

bool cap_is_stub(const void *function)
{
    (void)function;
    return false;
}

#endif
