#!/usr/bin/env lua
local function squares()
  for n = 1, 2 do
    coroutine.yield(n * n)
  end
end

local sum = 0
for square in coroutine.wrap(squares) do
  sum = sum + square
end
print(sum)
