-- What an evaluation shares with the host: inputs, its value as data, and `tools`.
-- luacheck: globals globals
local data, Text = require("data"), require("text")

local host = {}
local offered

local function tool(name, exchange)
  return function(...)
    local arguments, first = data.list(...), ...
    -- In `tools.f{}`, the empty table is taken for named arguments.
    local is_bare = select("#", ...) == 1 and type(first) == "table" and data.is_blank(first)
    local text, problem = "[[{}]]", nil
    if not is_bare then text, problem = data.write({ arguments }, 2) end
    if not text then
      problem = "what it was given cannot be passed as data, because " .. problem
      error(name .. " was not called: " .. problem .. ".", 2)
    end
    local answer = exchange(name, text)
    local value = data.read(answer, 2)
    if string.sub(answer, 1, 1) ~= "v" then error(value, 2) end
    return value
  end
end

local function offer(names, exchange)
  local tools = {}
  for _, name in ipairs(names) do
    local group, member = string.match(name, "^(.*)%.(.*)$")
    if group then tools[group] = tools[group] or {} end
    (group and tools[group] or tools)[member or name] = tool(name, exchange)
  end
  rawset(globals, "tools", tools)
end

-- Takes the function that makes a reply of the chunk's results, and the chunk. Returns what to use for each.
function host.prepare(text, exchange, values, chunk)
  local asked = data.read(text, 1)
  if asked.tools and table.concat(asked.tools, " ") ~= offered then
    offered = table.concat(asked.tools, " ")
    offer(asked.tools, exchange)
  end
  for name, value in next, asked.inputs or {} do rawset(globals, name, value) end
  for name in next, data.null_keys(asked.inputs) do rawset(globals, name, nil) end
  local run = chunk
  if asked.arguments then
    run = function() return chunk()(table.unpack(asked.arguments, 1, data.length(asked.arguments))) end
  end
  if not asked.data then return values, run end
  return function(...)
    local written, problem = data.write((...), 0)
    if not written then
      local message = Text.quote("The value cannot be passed as data: " .. problem .. ".")
      return '{"error":{"type":"DataError","message":' .. message .. "}}"
    end
    local rest = values(...)
    return '{"value":' .. Text.quote(written) .. (rest == "{}" and "}" or "," .. string.sub(rest, 2))
  end, run
end

return host
