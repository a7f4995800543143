-- Running cudev as other users, from a copy that they can read wherever the checkout is.

local helper = require("spec.support.helper")

local users = { root = helper.folder() }

helper.run({
  "sh",
  "-c",
  [[mkdir "$0"/build && cp -r lua scripts spec/support/witness.lua "$0" &&
  cp -r "$1"/cudev "$1"/relaunch.so "$1"/fake "$1"/support "$0"/build && chmod -R a+rX "$0"]],
  users.root,
  helper.plain_build,
})

users.command = { "lua5.4", users.root .. "/scripts/cudev" }
users.env = {
  CUDEV_BUILD = users.root .. "/build",
  LUA_CPATH_5_4 = users.root .. "/build/?.so;" .. (os.getenv("LUA_CPATH") or ";"),
  LD_PRELOAD = false,
}

---The words that run what follows as that user; as this one for nil.
function users.as(uid)
  if not uid then
    return {}
  end
  return { "setpriv", "--reuid", uid, "--regid", uid, "--clear-groups", "sh", "-c", 'umask 077; exec "$@"', "sh" }
end

---Another user's place at that desk's server: the same ledger, site and folder, and a job store of their own.
function users.at(d, uid)
  local own = setmetatable(require("cudev.util.tables").merge(d), getmetatable(d))
  own.store, own.prefix, own.command = helper.folder("home") .. "/store", users.as(uid), users.command
  own.env = require("cudev.util.tables").merge(d.env, users.env, { CUDEV_STATE_DIR = own.store })
  own.env.PATH = users.root .. "/scripts:" .. os.getenv("PATH")
  local script = [[chown "$0" "${1%/*}"; mkdir -p "$2"; touch "$3/order"; chmod 1777 "$2" "$3"; chmod 666 "$3/order"]]
  helper.run({ "sh", "-c", script, uid, own.store, d.env.CUDEV_LOCK_DIR, d.folder })
  return own
end

users.are_available = helper.is_root
  and helper.has_program("setpriv")
  and helper.run({ users.as(60001), users.command, "--version" }, { env = users.env }).status == 0

return users
