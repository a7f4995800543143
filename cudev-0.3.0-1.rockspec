rockspec_format = "3.0"
package = "cudev"
version = "0.3.0-1"

-- `make rock` packs this tarball beside the rockspec. `luarocks make` builds the checkout and does not read it.
source = { url = "cudev-0.3.0.tar.gz" }

description = {
  summary = "A scheduler for a shared NVIDIA GPU server, with caps and pausing; and GPU arrays for Lua",
  license = "MIT",
}

supported_platforms = { "linux" }

dependencies = { "lua >= 5.4, < 5.5", "argparse >= 0.7", "dkjson", "luaexpat", "luasql-sqlite3 >= 2.6" }

build = {
  type = "make",
  build_target = "module",
  install_target = "install-module",
  variables = { CFLAGS = "$(CFLAGS)", LUA = "$(LUA)", LUA_CFLAGS = "-I$(LUA_INCDIR)" },
  install_variables = {
    DESTDIR = "",
    PREFIX = "$(PREFIX)",
    BINDIR = "$(BINDIR)",
    LUADIR = "$(LUADIR)",
    CMODDIR = "$(LIBDIR)",
  },
  copy_directories = {},
}

-- The command finds the tree that it is in. LuaRocks' wrapper would not, under --deps-mode=none.
deploy = { wrap_bin_scripts = false }
