-- Compiles code so that it returns the values of its last expression, as if typed line by line at the REPL.
-- luacheck: globals globals
local NAME = "=stdin"
-- A pending variable stops `return f()` from being a tail call, which would drop a frame from backtraces.
local RETURN = " local _REPL <close> = nil return "
-- How far back to look for the start of the last expression: each try compiles what follows it.
local MAX_TRIES, MAX_BYTES = 2000, 1 << 17

local function compile(code) return load(code, NAME, "t", globals) end

local function tidy(code)
  if string.find(code, "^#!") then return "--" .. code end
  if string.find(code, "^=") then return string.sub(code, 2) end
  return code
end

-- The places where a last expression may start, latest first.
local function starts(code)
  local found = {}
  for position in string.gmatch(code, "[\n;]%s*()", math.max(1, #code - MAX_BYTES)) do
    found[#found + 1] = position
  end
  local index, last = #found + 1, math.max(1, #found - MAX_TRIES)
  return function()
    index = index - 1
    return index >= last and found[index] or nil
  end
end

local function split(code, is_chunk)
  for position in starts(code) do
    local last = string.sub(code, position)
    -- In code that is valid as it stands, a line that begins with `(` or `-` continues the one before.
    local stands_alone = not is_chunk or string.find(last, "^[%a_]")
    if stands_alone and compile("return " .. last) and compile("return nil, " .. last) then
      local before = string.sub(code, 1, position - 1)
      -- Only a comment can swallow a stray bracket, and it would swallow our `return` too.
      if compile(before .. " do end") and not compile(before .. " ) ") then
        return compile(before .. RETURN .. last) or compile(before .. " return " .. last)
      end
    end
  end
end

-- Returns a function, or nil and a message.
return function(code)
  code = tidy(code)
  local expression = compile(RETURN .. code)
  if expression then return expression end
  local chunk, message = compile(code)
  if string.find(code, "[\n;]") then chunk = split(code, chunk ~= nil) or chunk end
  return chunk, message
end
