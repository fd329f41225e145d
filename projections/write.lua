-- Applies one pool's change, all or nothing, if its checkpoint is still the writer's.
-- KEYS: format, pools, then the pool's keys.
-- ARGV: format, pool, summary before (empty for none), summary after, packed commands.
local format = redis.call('GET', KEYS[1])
if format and format ~= ARGV[1] then return format end
if (redis.call('HGET', KEYS[2], ARGV[2]) or '') ~= ARGV[3] then return 0 end

-- What a first change finds there belongs to no checkpoint.
if ARGV[3] == '' then redis.call('UNLINK', unpack(KEYS, 3)) end
redis.call('SET', KEYS[1], ARGV[1])
for _, command in ipairs(cmsgpack.unpack(ARGV[5])) do
  redis.call(command[1], KEYS[command[2]], unpack(command[3]))
end
redis.call('HSET', KEYS[2], ARGV[2], ARGV[4])
return 1
