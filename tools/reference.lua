-- Prints docs/api.md from the text that help(x) shows.

local PREFACE = [[
# API reference

`local cudev = require "cudev"`. `make docs` writes this page from `lua/cudev/cli/reference/`, as `help(x)` shows it.

- A caller's bug raises: a wrong type, an unknown option, an extra argument, a closed object. An operation on an
  existing array raises when it fails, with the code at the end of its message.
- Opening, allocating, reading files and choosing return `nil, message, CODE`. The codes are `NO_DRIVER`, `NO_DEVICE`,
  `NO_MATCH`, `TIMEOUT`, `OUT_OF_MEMORY`, `BAD_INPUT`, `UNSUPPORTED`, `DEVICE_FAULT`, `DRIVER_ERROR` and `IO`.
  `DEVICE_FAULT` lasts until the process ends. `DRIVER_ERROR` is any error of CUDA's that has no other code.
- An unknown reading is `nil`, never 0.
- Lists, positions and axes start at 1. `index` (nvidia-smi's number) and `ordinal` (CUDA's, in this process) start
  at 0 and need not agree: join them by UUID.
- A size is bytes or text; `"20GiB"`, `"20G"` and `"20 gb"` are all 20·2^30. A duration is seconds, or `"90s"`,
  `"10m"`, `"4h"`, `"2d"`.
- A `dtype` is `f16`, `bf16`, `f32`, `f64` (the default), `i32`, `i64` or `u8`.

The options of `pick` and `acquire` are in [choosing.md](choosing.md); [computing.md](computing.md) has the rules for
devices, memory and numbers, and [expressions.md](expressions.md) those for formulas and kernels.]]

print(PREFACE)
for _, section in ipairs(dofile("lua/cudev/cli/reference/init.lua")) do
  print(("\n## %s\n\n| Call | What it gives or does |\n|---|---|"):format(section.title))
  for _, entry in ipairs(section) do
    print(("| `%s` | %s |"):format(entry[1], entry[2]))
  end
end
