local helper = require("spec.support.helper")
local processes = require("cudev.util.processes")

describe("a process's variable", function()
  it("is found at any moment of an exec, so a job's worker is never missed", function()
    local script = helper.write('[ "$1" ] || echo up; exec sh "$0" again\n')
    local child <close> = helper.start({ "sh", script }, { env = { MARK = "here" } })
    helper.await(function() return child:output() == "up\n" end)
    local misses = 0
    for _ = 1, 3000 do
      misses = misses + (processes.variable(child.pid, "MARK") == "here" and 0 or 1)
    end
    assert.equal(0, misses)
  end)

  it("is missing from one that was given none", function()
    local child <close> = helper.start({ "env", "-i", "/bin/sh", "-c", "echo up; exec env -i /bin/sleep 600" })
    helper.await(function() return child:output() == "up\n" end)
    assert.is_nil(processes.variable(child.pid, "PATH"))
  end)
end)
