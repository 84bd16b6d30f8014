-- Tells the worker when a message stops at `receive`, and when a later message lets it go on.
-- aos reports neither.
-- The module has no files, so `os.remove` is free to carry the signals: machine.js reads them.
-- luacheck: globals Handlers
local receive, signal = Handlers.receive, os.remove
local running, getinfo, tostring = coroutine.running, debug.getinfo, tostring

-- A coroutine that the user's code made can wait without holding up its message.
local function is_a_message()
  local level = 2
  while getinfo(level + 1, "") do level = level + 1 end
  return getinfo(level, "S").source == ".process"
end

if receive then
  function Handlers.receive(pattern)
    if not is_a_message() then return receive(pattern) end
    local thread = tostring((running()))
    signal("toolkit:wait:" .. thread)
    local message = receive(pattern)
    signal("toolkit:resume:" .. thread)
    return message
  end
end
