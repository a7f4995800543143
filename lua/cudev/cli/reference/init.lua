-- The API reference: each entry is a signature and its text. help(x) shows these, and `make docs` writes them into
-- docs/api.md.

---@class cudev.Section
---@field title string
---@field type string? The userdata that it describes.
---@field [integer] string[]

local FAILS = " Fails with "

---@type cudev.Section[]
return {
  {
    title = "The module",
    { "cudev.version", "The release, as text." },
    { "cudev.backend()", '`"cuda"` or `"replay"`.' },
    {
      "cudev.replay(machine)",
      "This Lua state now sees a bundled name, a machine file or a snapshot table; `nil` goes back to the real \z
        machine. Raises while a manager or a lease is open. `CUDEV_MACHINE` does the same when cudev is loaded."
        .. FAILS
        .. "`BAD_INPUT` or `IO`.",
    },
    { "cudev.machines(), cudev.policies()", "The bundled names." },
    {
      "cudev.driver_version(), cudev.runtime_version()",
      "The CUDA version of the driver, and of the toolkit that built the kernels, such as 13000. 0 where there is \z
        none.",
    },
    {
      "cudev.has(name), cudev.interface(name)",
      'Whether `"cuda"`, `"cudart"`, `"nvml"`, `"cublas"`, `"cusparse"` or `"nvrtc"` is usable; and \z
        `{ name, version, handle }` (the version as text, the handle from dlopen) or `nil`. A replayed machine \z
        has none.',
    },
    { "cudev.now()", "Seconds on a steady clock, for timing. Only differences mean anything." },
    {
      "cudev.snapshot{ timeout = 10 }",
      "The machine as plain tables, without starting CUDA."
        .. FAILS
        .. "`NO_DRIVER`, or `TIMEOUT` if the driver does not answer.",
    },
    {
      "cudev.status{ timeout = 10 }",
      "The snapshot with `leases` and `waiters`, as `cudev list --json` prints it. It fails as `cudev.snapshot` does, \z
        or with `IO` if the ledger cannot be read.",
    },
    {
      "cudev.pick(options)",
      "Chooses GPUs: `{ gpus, visible_devices, verdicts }`. A verdict is `{ index, slice, uuid, name, chosen, \z
        reason }`, one for every GPU and slice."
        .. FAILS
        .. "`NO_MATCH`, `TIMEOUT`, `NO_DRIVER`, `NO_DEVICE`, `BAD_INPUT` or `IO`.",
    },
    {
      "cudev.acquire(options)",
      "The same, as a Lease. It also takes `share`, `max_held`, `priority` and `note`; and `cap`, a share that \z
        limits this program's managers on those GPUs.",
    },
    {
      'cudev.submit{ command = { "python", "train.py" }, … }',
      'Queues a job, and gives its number. It takes the options of a lease but for functions, and the other flags of \z
        `cudev submit`, such as `["for"]`, `after_any` and `on_end`.'
        .. FAILS
        .. "the codes of `cudev.pick`, or `UNSUPPORTED` where the `cudev` command is not on the `PATH`.",
    },
    {
      'cudev.jobs{ since = "7d" }',
      "Your jobs by number, as `cudev jobs --json` has them. `since` may be left out; a number is a Unix time."
        .. FAILS
        .. "`BAD_INPUT` or `IO`.",
    },
    { "cudev.device_count()", "0 with no driver or GPU. This and the next four start CUDA, and make no context." },
    { 'cudev.devices{ min_cc = "7.5" }', "A list of Device; the option may be left out." },
    {
      "cudev.device(which)",
      "By ordinal (text of up to three digits is one), UUID, UUID prefix, PCI location or a snapshot's GPU."
        .. " Whatever takes a Device takes these too."
        .. FAILS
        .. "`NO_DEVICE`, `NO_DRIVER`, or `BAD_INPUT` if it is ambiguous.",
    },
    { "cudev.properties()", "`{ num_devices, num_multiprocessors = {…}, num_threads_per_multiprocessor = {…} }`." },
    {
      "cudev.max_multiprocessor_device()",
      "The largest Device that is neither prohibited nor unsupported; a tie goes to the lowest ordinal.",
    },
    {
      'cudev.arch_traits("sm_90")',
      "The 35 limits and features of an architecture." .. FAILS .. "`UNSUPPORTED` for one that is not listed.",
    },
    { "cudev.pci.parse(text)", "A PciLocation." .. FAILS .. "`BAD_INPUT`, naming the field at fault." },
    {
      "cudev.manager(device)",
      "The one Manager of that device in this Lua state; with no argument, of the largest. It stays open until it \z
        is closed." .. FAILS .. "`UNSUPPORTED` where the GPU or driver is too old for the kernels.",
    },
    {
      "cudev.collect(), cudev.shutdown()",
      "`collect` or `close` on every manager. cudev can be used again after a shutdown.",
    },
    {
      "cudev.where(mask, x, y), cudev.minimum(x, y), cudev.maximum(x, y)",
      "Expressions: x where the mask holds and y elsewhere; the lesser or greater, or NaN if either is. \z
        x and y are Arrays, Expressions or numbers.",
    },
    { "cudev.merge_stats(list)", "The statistics of arrays that follow one another, from theirs." },
  },
  {
    title = "Device",
    type = "cudev.Device",
    {
      "dev.ordinal, dev:get()",
      "CUDA's number for it in this process. A Device owns nothing, and works as a table key.",
    },
    { "dev:name(), dev:get_name(), dev:uuid(), dev:pci()", "Its name, its UUID and its PciLocation." },
    { "dev:memory()", "Free and total bytes, from NVML." },
    { "dev:equals(other)", "As `==`, for anything that `cudev.device` takes." },
    {
      "dev:attr(name), dev:attrs()",
      'One of the 124 attributes, as `"multiprocessor_count"` or `"cudaDevAttrMultiProcessorCount"`; or all. \z
        Flags are booleans and enums are strings; one that the driver lacks is `nil`.',
    },
    { "dev:arch_traits()", "Its architecture's traits; for a chip that is not listed, from its attributes." },
    {
      "dev:has_peer_access_to(other), dev:peers(), dev:get_peers()",
      "Whether it can reach another's memory; and all that it can, itself left out.",
    },
  },
  {
    title = "PciLocation",
    type = "cudev.PciLocation",
    {
      "loc.domain, loc.bus, loc.device, loc.func",
      '`domain` and `func` may be `nil`; `loc["function"]` works too. Locations compare with `==` and `<`, and \z
        `tostring` gives `0000:3b:00.0`.',
    },
    { "loc:matches(other)", "Equal, where an absent field fits anything." },
  },
  {
    title = "Lease",
    type = "cudev.Lease",
    {
      "lease.gpus, lease.visible_devices, lease.verdicts, lease.id, lease.share",
      "As from `cudev.pick`; its name in the ledger; the bytes promised on each GPU, if it is shared.",
    },
    { "lease:release()", "Ends it, as `<close>`, collection and the end of the process do." },
  },
  {
    title = "Manager",
    type = "cudev.Manager",
    { "m.device, m.max_threads_per_block", "Its Device, and that attribute." },
    {
      "m:scratch(shape, dtype)",
      "An uninitialised Array, aligned to 256 bytes. Once closed, its memory serves the next with no driver call. \z
        A shape is a length or a list of dimensions." .. FAILS .. "`OUT_OF_MEMORY`, as does all that allocates.",
    },
    {
      "m:array(values, dtype)",
      "From a table, nested or not, or from a string of bytes. A value that does not fit the type raises, as does \z
        a key that is no position. Or from an Expression or an Array, whose type it keeps unless one is given.",
    },
    { "m:zeros(shape, dtype)", "Filled with 0." },
    {
      "m:random(shape, dtype, seed)",
      "Reals uniform in [0, 1), integers over their whole type; the same for a seed (0 by default) on both backends.",
    },
    {
      "m:load(path, name)",
      "From an `.npy` or Matrix Market `array` file, or a tensor of a safetensors file; with no `name`, its \z
        only one." .. FAILS .. "`BAD_INPUT` or `IO`.",
    },
    {
      "m:return_buffer(dtype)",
      "The manager's pinned one-element Array of that type, which a kernel writes and the host reads with no copy.",
    },
    {
      "m:wrap(pointer, shape, dtype, { stream = s })",
      "An Array over device memory that stays its owner's. Pointers and streams are light userdata or integers."
        .. FAILS
        .. "`BAD_INPUT` for host memory or another device's.",
    },
    {
      "m:from_dlpack(pointer, { stream = s })",
      "An Array that owns a contiguous `DLManagedTensorVersioned`. The deleter is called once, also on rejection.",
    },
    {
      "m:load_matrix(path, dtype)",
      "A Matrix from a Matrix Market coordinate file." .. FAILS .. "`BAD_INPUT`, with the line.",
    },
    {
      "m:csr{ rows, cols, offsets, columns, values, dtype }",
      "A Matrix from lists or Arrays, counted from 0 as in C.",
    },
    {
      "m:stream(), m:cublas(), m:cusparse()",
      "Native handles as light userdata, made on first use." .. FAILS .. "`UNSUPPORTED` on a replayed machine.",
    },
    { "m:sync()", "Waits for its stream." },
    {
      "m:time(work)",
      "Calls the function, and gives the seconds from before the first work that it queues to after the last, by \z
        the GPU's events. It waits for the stream before and after.",
    },
    {
      "m:kernel(source, name, parameters)",
      'Compiles CUDA C++ into a Kernel. `parameters` lists their types, with a star for an array: \z
        `{ "f32*", "i64" }`.' .. FAILS .. "`BAD_INPUT` and the compiler's log, or `UNSUPPORTED` without NVRTC.",
    },
    { "m:enable_peer_access(other)", "That device may now reach this manager's memory." .. FAILS .. "`UNSUPPORTED`." },
    { "m:set_limit(size)", "The most that it may hold, live and cached together; `nil` for no limit." },
    { "m:usage()", "`{ live, cached, peak, limit, driver_allocations }`." },
    { "m:collect()", "Collects garbage and gives cached memory back to the driver; returns how many bytes." },
    { "m:close()", "Closes its arrays and lets go of the context." },
  },
  {
    title = "Array",
    type = "cudev.Array",
    {
      "#a, a.dtype, a.shape, a[i]",
      "The number of elements, the type and the dimensions. `a[i]` reads or writes in row-major order; out of \z
        range raises. `pairs(a)` gives each position and value, from one copy that it makes on the host; \z
        `ipairs(a)` reads them one by one.",
    },
    { "a.manager", "Its Manager." },
    { "a:table(), a:bytes()", "A copy on the host: nested by shape, or raw. An Expression has them too." },
    {
      "a:slice(i, j), a:reshape(shape)",
      "Views: elements `i` to `j` (the last by default) as one dimension; or all, in another shape.",
    },
    { "a:fill(value)", "Sets every element; returns `a`." },
    { "a:to(manager)", "A copy on that manager's device." },
    {
      "a:save(path)",
      "Writes safetensors if `path` ends in `.safetensors`, and else `.npy`, which has no bf16. The name of \z
        another format, such as `.csv`, raises. The file is replaced in one step.",
    },
    {
      "a:pointer(), a:to_dlpack()",
      "Its device address; and a `DLManagedTensorVersioned` that keeps the memory until its deleter is called.",
    },
    { "a:close()", "Frees it, as `<close>` does. Twice is harmless." },
    {
      "a:sum(), a:mean(), a:min(), a:max(), a:argmin(), a:argmax(), a:count_nonzero()",
      "A number; with `{ axis = 1 }` or `2` on two dimensions, an Array with a value for each column or row. \z
        With `{ async = true }`, these and the reductions below give a Pending. A whole `sum` of reals is \z
        correctly rounded: the f64 nearest to the exact sum. `mean` is that over the count.",
    },
    { "a:var{ ddof = 0 }, a:std{ ddof = 0 }", "Variance and its root. They take `axis` too." },
    {
      "a:norm(order, { axis = … })",
      "`order` is 1, 2 (the default) or `math.huge`. It does not overflow where the answer is finite.",
    },
    { "a:dot(b)", "For arrays of one length, type and device. For reals it is correctly rounded." },
    {
      "a:stats()",
      "In one pass, `{ count, nans, infs, sum, mean, var, min, max, argmin, argmax }`. NaNs count in `nans` and \z
        in positions only; with no other element the last four are `nil`. A very large mean also has `mean_low`, \z
        and a `var` that overflowed has `std`; merging needs them.",
    },
    {
      "y:copy(x), y:scale(alpha), y:axpy(alpha, x), y:mul(x)",
      "y = x, y = alpha·y, y = y + alpha·x, and the elementwise product; each returns `y`. All but `copy` need \z
        f32 or f64. `copy` also takes an Expression, a table or a string of bytes, of y's length.",
    },
    {
      "a:matmul(b)",
      "A new Array: the product of two matrices, or of a matrix and a vector on either side. For f32 and f64.",
    },
  },
  {
    title = "Expression",
    type = "cudev.Expression",
    {
      "x + y, x - y, x * y, x / y, x // y, x % y, x ^ y, -x",
      "On Arrays, Expressions and numbers: an Expression, which reads its arrays when it is reduced, copied or made \z
        an array. That raises if cudev has written to one of them since it was built. It has every reduction of an \z
        Array, and an Array has every method below.",
    },
    { "e:live()", "The same formula, which reads its arrays afresh at each use, whatever has been written to them." },
    { "#e, e.dtype, e.shape", "As those of the array that it would make." },
    {
      "e:abs(), e:floor(), e:ceil(), e:sqrt(), e:exp(), e:log(), e:sin(), e:cos(), e:tanh()",
      "Of each element. The first three keep an integer type, and the rest give f64 for one.",
    },
    {
      "e:lt(y), e:le(y), e:gt(y), e:ge(y), e:eq(y), e:ne(y), e:isnan(), e:isfinite()",
      "Masks: u8 that are 0 or 1. Lua's bitwise operators combine them, and take any u8 but 0 as true. \z
        `+`, `-` and `*` give i32 for masks and Lua integers.",
    },
    {
      "e:astype(dtype)",
      "Reals are rounded, and integers wrap. A real becomes an integer by being cut and clamped, and NaN becomes 0.",
    },
  },
  {
    title = "Pending",
    type = "cudev.Pending",
    {
      "pending:ready(), pending:wait()",
      "Whether the reduction has finished; and its answer, once it has. It need never be waited for.",
    },
  },
  {
    title = "Kernel",
    type = "cudev.Kernel",
    {
      "k({ blocks = 132, threads = 256, shared = 0 }, …)",
      "Checks each argument, and queues the kernel on its manager's stream. `shared` is in bytes, and may be left \z
        out. On a replayed machine it raises `UNSUPPORTED`.",
    },
  },
  {
    title = "Matrix",
    type = "cudev.Matrix",
    { "A.rows, A.cols, A.nonzeros, A.dtype", "Its size, and f32 or f64." },
    { "A:spmv(x, y)", "y = A·x; returns `y`." },
    { "A:diagonal()", "A new Array." },
    { "A:close()", "Frees it." },
  },
}
