-- Programs that never use CUDA run under a cap as they do without it.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local function assert_unchanged(script, own)
  local words = { "env", "-C", helper.folder(), "sh", "-ec", script }
  local env = tables.merge(own or {}, cap.variables(capped.account(1024), own or {}))
  local plain, under = helper.run(words, { env = own }), helper.run(words, { env = env })
  assert.same({ 0, "" }, { plain.status, plain.stderr })
  assert.not_equal("", plain.stdout)
  assert.same({ 0, plain.stdout, "" }, { under.status, under.stdout, under.stderr })
end

local function has_library(name) return helper.run({ "true" }, { env = { LD_PRELOAD = name } }).stderr == "" end

local HELLO = [[echo 'int puts(const char *); int main(void) { return puts("hello") < 0; }' >a.c; ]]

describe("under a cap", function()
  it(
    "a shell and its tools have the same output and descriptors",
    function() assert_unchanged("seq 1000 | sort -r | head -n 1; bash -c 'ls /proc/self/fd'") end
  )

  it(
    "a compiler works, and so do the programs that it makes, static or not",
    function() assert_unchanged(HELLO .. "cc a.c && ./a.out && cc -static a.c && ./a.out") end
  )

  it("the job's own audit library is still called", function()
    local auditor = helper.path("auditor.so")
    local source = 'long write(); unsigned la_version(unsigned version) { write(1, "audited\\n", 8); return version; }'
    assert.equal(0, helper.run({ "cc", "-shared", "-fPIC", helper.write(source, "a.c"), "-o", auditor }).status)
    assert_unchanged("true", { LD_AUDIT = auditor })
  end)

  helper.needing("node", helper.has_program("node"))(
    "Node works",
    function()
      assert_unchanged([[node -e 'require("crypto").pbkdf2("a", "b", 9, 9, "sha1", (_, key) => console.log(key))']])
    end
  )

  helper.needing("java", helper.has_program("java"))("Java works", function()
    local script = "keytool -genkeypair -keyalg RSA -dname CN=a -keystore k -storepass secret 2>&1 && rm k"
    assert_unchanged(script)
  end)

  helper.needing("go", helper.has_program("go"))("Go works", function()
    local source = "package main; func main() { println(1) }"
    assert_unchanged(("echo '%s' | gofmt; GOTOOLCHAIN=local go version"):format(source))
  end)

  for need, library in pairs({ jemalloc = "libjemalloc.so.2", tcmalloc = "libtcmalloc_minimal.so.4" }) do
    local it = helper.needing(need, has_library(library) and helper.has_program("/usr/bin/python3"))

    it("Python works with " .. need .. " preloaded, and so does the cap", function()
      local code = "import ssl, threading; threading.Thread(target=print, args=[len(bytes(10**7))]).start()"
      assert_unchanged(("/usr/bin/python3 -c '%s'"):format(code), { LD_PRELOAD = library })
      local script = "retain 0, threads plain 400, take plain 800 = 2"
      capped.check(capped.account(1024), script, { env = { LD_PRELOAD = library } })
    end)
  end
end)
