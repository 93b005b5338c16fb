-- Opens every script. KEYS[1] is the namespace's meta key and ARGV[1] a MessagePack table.
local call = redis.call
local meta = KEYS[1]
local prefix = string.sub(meta, 1, -5)
local request = cmsgpack.unpack(ARGV[1])

local stored_format = call('HGET', meta, 'format')
if stored_format and tonumber(stored_format) > FORMAT then
  return redis.error_reply('RELAYFORMAT ' .. stored_format)
end

-- Milliseconds. Only the test kit sends a skew, to move its clock.
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000) + (request.skew or 0)

-- What one script's functions remember between them.
local memo = {}
