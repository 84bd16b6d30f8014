-- Run at build time. The sqlite module holds an aos from before `msg.reply` and `receive`, so it is given
-- the Lua of the aos module: `export` runs in a process of that one, and `adopt` in the one that sqlite
-- processes start from.
-- luacheck: globals handle
local json = require("json")

local function upvalue_index(func, wanted)
  local index = 1
  while debug.getupvalue(func, index) do
    if debug.getupvalue(func, index) == wanted then return index end
    index = index + 1
  end
end

-- One of the searchers finds the module's own Lua files in this table.
local sources
for _, searcher in ipairs(package.searchers) do
  local index = upvalue_index(searcher, "lua_bundle")
  if index then sources = select(2, debug.getupvalue(searcher, index)) end
end

local function export()
  return json.encode({ sources = sources, handle = { string.dump(handle):byte(1, -1) } })
end

local function adopt(exported)
  local newer = json.decode(exported)
  for name, source in pairs(newer.sources) do sources[name] = source end
  local names, bytecode = {}, string.char(table.unpack(newer.handle))
  for name in pairs(newer.sources) do names[#names + 1] = name end

  -- The older aos is still running this message, so the change waits for the next one, which is a spawn.
  function handle(...)
    for _, name in ipairs(names) do
      package.loaded[name], package.loaded[name:gsub("%.init$", "")] = nil, nil
    end
    package.loaded.ao = nil
    for name in ("ao Errors Handlers Inbox Name Owner Seeded"):gmatch("%a+") do _G[name] = nil end
    handle = assert(load(bytecode, "handle", "b"))
    debug.setupvalue(handle, upvalue_index(handle, "_ENV"), _G)
    debug.setupvalue(handle, upvalue_index(handle, "json"), require("json"))
    return handle(...)
  end
end

return { export = export, adopt = adopt }
