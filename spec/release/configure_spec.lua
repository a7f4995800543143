-- The build must find the toolkit's headers and libraries, however nvcc came to be on PATH.

local helper = require("spec.support.helper")

---Configures a build with that shell script as `prefix`/bin/nvcc.
local function configure(prefix, script)
  local nvcc, build = prefix .. "/bin/nvcc", helper.folder()
  helper.run({ "mkdir", "-p", prefix .. "/bin" })
  helper.write_to(nvcc, "#!/bin/sh\n" .. script .. "\n")
  helper.run({ "chmod", "+x", nvcc })
  local result = helper.run({ "env", "VERSION=0", "CUDA_ARCHS=75", "NVCC=" .. nvcc, "tools/configure", build })
  assert.equal(0, result.status, result.stderr)
  return helper.settings_of(build)
end

local FAKE_NVCC = [[
case $1 in
--version) echo 'Cuda compilation tools, release 12.9, V12.9.86' ;;
--list-gpu-arch) echo compute_75 ;;
--dryrun) echo '%s' >&2 ;;
esac]]

describe("tools/configure", function()
  it("takes the toolkit from where nvcc says that it is, which in conda is not above its bin", function()
    local prefix = helper.folder()
    helper.run({ "mkdir", "-p", prefix .. "/targets/linux/lib" })
    local found = configure(prefix, FAKE_NVCC:format("#$ TOP=" .. prefix .. "/bin/../targets/linux"))
    assert.equal(prefix .. "/targets/linux", found.TOOLKIT_HOME)
    assert.equal(prefix .. "/targets/linux/lib", found.TOOLKIT_LIBDIR)
  end)

  it("takes the folder above the bin of an nvcc that does not say", function()
    local prefix = helper.folder()
    assert.equal(prefix, configure(prefix, FAKE_NVCC:format("#$ _CUDART_=cudart")).TOOLKIT_HOME)
  end)

  local real = helper.settings_of(helper.build).TOOLKIT_NVCC
  helper.needing("kernels", real)("finds the real toolkit through a script that runs its nvcc", function()
    local found = configure(helper.folder(), ('exec "%s" "$@"'):format(real))
    assert.equal(0, helper.run({ "test", "-f", found.TOOLKIT_HOME .. "/include/cuda.h" }).status, found.TOOLKIT_HOME)
  end)
end)
