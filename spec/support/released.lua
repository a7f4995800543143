-- The released cudev, built from git's history with no kernels. The build is kept beside this checkout's.

local helper = require("spec.support.helper")

local COMMIT = "491c8aa"
local released = {}

released.is_available = helper.has_program("git")
  and helper.run({ "git", "cat-file", "-e", COMMIT .. "^{commit}" }).status == 0

---The root of its checkout.
function released.build()
  local root = helper.plain_build .. "/released-" .. COMMIT
  local script = [[[ -e "$0"/built ] || { mkdir -p "$0" && git archive "$1" | tar -x -C "$0" &&
    make -C "$0" NVCC= module && touch "$0"/built; }]]
  local bare =
    { MAKEFLAGS = false, MAKELEVEL = false, BUILD = false, SANITIZE = false, KERNELS = false, WERROR = false }
  local result = helper.run(
    { "flock", helper.plain_build, "sh", "-c", script, root, COMMIT },
    { env = bare, seconds = 600 }
  )
  assert(result.status == 0, result.stderr)
  return root
end

return released
