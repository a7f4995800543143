-- What the specs of devices, managers and arrays share.

local assert = require("luassert")
local helper = require("spec.support.helper")

local compute = {}

compute.TYPES = { "f16", "bf16", "f32", "f64", "i32", "i64", "u8" }
compute.REALS = { "f16", "bf16", "f32", "f64" }
compute.SIZE = { f16 = 2, bf16 = 2, f32 = 4, f64 = 8, i32 = 4, i64 = 8, u8 = 1 }

function compute.is_real(dtype) return dtype:find("f") ~= nil end

---Checks the results of a call for `nil, message, code`, where the message holds `text`.
function compute.fails(code, text, ...)
  local value, message, actual = ...
  assert.is_nil(value)
  assert.matches(text, message, 1, true)
  assert.equal(code, actual)
end

---Checks that the call raises an error that holds `text`.
function compute.raises(text, call, ...)
  local ok, message = pcall(call, ...)
  assert.is_false(ok, "no error with: " .. text)
  assert.matches(text, message, 1, true)
end

---An array's or a light userdata's address.
function compute.address(value)
  if getmetatable(value) then
    value = value:pointer()
  end
  return math.tointeger(tonumber(("%p"):format(value)))
end

---Lua code for a child process, with `m` open on that backend.
function compute.script(backend, code)
  local opening = "assert(cudev.replay(%q)) local m = assert(cudev.manager(%q))\n"
  return opening:format(backend.machine, backend.ordinal) .. code
end

---Runs such code, checks that it ends well, and gives its output.
function compute.in_child(backend, code, env)
  local variables = require("cudev.util.tables").merge(backend.env, env or {})
  local child = helper.lua(compute.script(backend, code), { env = variables })
  assert.equal(0, child.status, child.stdout .. child.stderr)
  return child.stdout
end

---Runs an example, which leases GPUs, with those arguments.
function compute.run_example(backend, path, ...)
  local env = require("cudev.util.tables").merge(backend.env)
  -- cuBLAS keeps this process's context, so a real GPU is not idle; inside a lease it need not be.
  helper.use(backend.machine)
  local lease <close> = not backend.machine and assert(require("cudev").acquire({ share = "1G" }))
  if lease then
    env.CUDEV_LEASE, env.CUDEV_LOCK_DIR = lease.id, os.getenv("CUDEV_LOCK_DIR")
  end
  return helper.run({ "lua5.4", path, { ... }, backend.flags }, { env = env })
end

---For a teardown: closes every manager and goes back to the real machine.
function compute.finish() helper.use(nil) end

return compute
