-- Reads a range of the index, its rows and the checkpoint at one instant.
-- KEYS: format, pools, index, table. ARGV: pool, range start, page start, range end, limit.
local entries = redis.call('ZRANGEBYLEX', KEYS[3], ARGV[3], ARGV[4], 'LIMIT', 0, ARGV[5])
local rows = {}
for place, entry in ipairs(entries) do
  rows[place] = redis.call('HGET', KEYS[4], string.match(entry, '^.* (.*)$'))
end
return {
  redis.call('GET', KEYS[1]),
  redis.call('HGET', KEYS[2], ARGV[1]),
  rows,
  redis.call('ZLEXCOUNT', KEYS[3], ARGV[2], ARGV[4]),
  entries[#entries] or '',
}
