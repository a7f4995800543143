local Child = require("cudev.util.child")
local helper = require("spec.support.helper")
local interpreter = require("cudev.util.interpreter")

local function start(words, variables)
  return Child.start({ path = words[1], words = words, variables = variables or {} })
end

describe("a child process", function()
  it("gets its words and variables as they are, and gives its status and all of its output", function()
    local script = 'printf "%s|%s|%s|" "$0" "$ADDED" "${HOME-none}"; head -c 200000 /dev/zero >&2; exit 7'
    local child <close> = start({ "sh", "-c", script, "$(a) b" }, { ADDED = "x=y" })
    assert.is_true(child:wait(helper.now() + 30))
    assert.same({ 7, "$(a) b|x=y|none|" .. ("\0"):rep(200000) }, { child.status, child:output() })
  end)

  it("is waited for only until the deadline, and is killed when it is closed", function()
    local child <close> = start({ "sleep", "60" })
    assert.is_false(child:wait(helper.now() + 0.01))
    child:close()
    assert.equal(-9, child.status)
  end)

  it("that cannot be started is named", function()
    local _, problem = pcall(start, { "/no/such-program" })
    assert.matches("cannot run /no/such%-program: No such file", tostring(problem))
  end)

  it("can call a module of cudev's, whatever its environment says of Lua", function()
    local variables =
      { LUA_PATH_5_4 = "/none", LUA_INIT = "os.exit(5)", LD_LIBRARY_PATH = os.getenv("LD_LIBRARY_PATH") }
    local folder, path = helper.folder(), package.path
    helper.write_to(folder .. "/says_back.lua", "return print")
    package.path = folder .. "/?.lua"
    finally(function() package.path = path end)
    local child <close> = Child.start(interpreter.program("a-name", variables, "says_back", "a 'word'\n", nil, 1.5))
    child:wait(helper.now() + 30)
    assert.equal("a 'word'\n\tnil\t1.5\n", child:output())
  end)
end)
