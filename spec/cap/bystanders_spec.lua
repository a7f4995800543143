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

local OWN_TUNABLE = "glibc.malloc.check=0"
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

  for _, sanitizer in ipairs({ "leak", "thread" }) do
    it(
      "a program starts that was built with -fsanitize=" .. sanitizer,
      function() assert_unchanged(("%s cc -fsanitize=%s a.c && ./a.out"):format(HELLO, sanitizer)) end
    )
  end

  helper.needing("valgrind", helper.has_program("valgrind"))(
    "valgrind finds a program's mistake, and no other",
    function()
      local source = "void *malloc(unsigned long); int main(void) { return ((volatile char *)malloc(1))[1] & 0; }"
      local script =
        "echo '%s' >a.c; cc a.c; valgrind --run-libc-freeres=no ./a.out 2>&1 | grep -o 'Invalid.*\\|ERROR.*'"
      assert_unchanged(script:format(source))
    end
  )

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
      capped.check(capped.account(1024), script, { env = { LD_PRELOAD = library, GLIBC_TUNABLES = OWN_TUNABLE } })
    end)
  end
end)

describe("under a cap, a program whose libraries have much thread-local data", function()
  local folder = helper.folder()
  local function build(words) assert.equal("", helper.run({ "env", "-C", folder, "cc", words }).stderr) end

  setup(function()
    for name, bytes in pairs({ first = 24000, second = 300000 }) do
      build({
        "-shared",
        "-fPIC",
        "-DBYTES=" .. bytes,
        "-DNAME=" .. name,
        helper.root .. "/spec/cap/large_tls.c",
        "-o",
        name .. ".so",
      })
    end
    build({ helper.root .. "/spec/cap/large_tls.c", folder .. "/first.so", folder .. "/second.so", "-o", "program" })
    helper.write_to(folder .. "/script", ("#!%s/program -x\n"):format(folder))
    helper.run({ "chmod", "+x", folder .. "/script" })
  end)

  for how, command in pairs({
    ["by its path"] = "F/program one '' 'and two'",
    ["under another name"] = "bash -c 'exec -a alias F/program one'",
    ["as a script's interpreter"] = "F/script one",
    ["by the loader"] = "$(ldd F/program | grep -o '/[^ ]*/ld-[^ ]*') --library-path /nowhere F/program one",
  }) do
    it(
      "starts once, with its own name, words and variables, " .. how,
      function()
        assert_unchanged(("echo input | GLIBC_TUNABLES=%s %s"):format(OWN_TUNABLE, (command:gsub("F/", folder .. "/"))))
      end
    )
  end

  it("starts with cudev's setting or with none, and passes no more room on to its children", function()
    local env = cap.variables(capped.account(1024), {})
    assert.matches("\n" .. env.GLIBC_TUNABLES .. "\n$", helper.run({ folder .. "/program" }, { env = env }).stdout)
    env.GLIBC_TUNABLES = false
    assert.matches("^program\n.*\n\n$", helper.run({ folder .. "/program" }, { env = env }).stdout)
  end)

  it("is still capped", function()
    local env = { LD_PRELOAD = folder .. "/second.so" }
    capped.check(capped.account(1024), "retain 0, total = 1024, take plain 800 = 2", { env = env, how = "plt" })
  end)
end)
