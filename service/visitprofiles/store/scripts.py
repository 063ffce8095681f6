"""The Lua that makes Redis's side of each write atomic.

A script does not roll back. Its `#!lua` line makes a full Redis refuse it before it starts.
"""

ADD_OPEN_VIEWS = """#!lua
local call, words, counts, ttl = redis.call, cjson.decode(ARGV[1]), ARGV[2], ARGV[3]
local at, turn = 0, ARGV[5] % 16
for i, key in ipairs(KEYS) do
  local count = counts:byte(i)
  call('ZADD', key, unpack(words, at + 1, at + 2 * count))
  call('PEXPIRE', key, ttl)
  if turn + count >= 16 then call('ZREMRANGEBYRANK', key, '0', -1 - ARGV[4]) end
  at, turn = at + 2 * count, (turn + count) % 16
end
"""
"""KEYS: visitors. ARGV: the scores and members of all as JSON, a byte for each visitor with its
number of views, the time to live, the cap, and a random number.

Few visitors are near the cap, so only one view in 16 has its visitor's session trimmed. The random
number says which.
"""

APPEND = """#!lua
-- ARGV: the entry as JSON, with every number as a string, then the chunk, the window's time to
-- live, and the caps on slices and on digests.
local rules, window, digests, other_digests, cursors, partitions, counts, slices, stored, starts =
  unpack(KEYS)
local entry = cjson.decode(ARGV[1])
if redis.call('EXISTS', window) == 0 then
  -- If the window was evicted, cursors past its lines would hide the loss. Start afresh.
  redis.call('DEL', unpack(KEYS, 2))
  redis.call('XADD', window, 'MAXLEN', '0', '*', 'c', '')
end
if entry.epoch_ms ~= '0' and redis.call('HGET', rules, 'epoch_ms') ~= entry.epoch_ms then
  return 0
end
for partition, cursor in pairs(entry.expected) do
  if (redis.call('HGET', cursors, partition) or '') ~= cursor then return 0 end
end
if ARGV[2] ~= '' then
  redis.call('XADD', window, '*', 'c', ARGV[2])
  redis.call('PEXPIRE', window, ARGV[3])
end
for name, value in pairs(entry.cursors) do redis.call('HSET', cursors, name, value) end
for name, value in pairs(entry.partitions) do redis.call('HSET', partitions, name, value) end
for name, value in pairs(entry.starts) do redis.call('HSET', starts, name, value) end
for name, value in pairs(entry.counts) do redis.call('HINCRBY', counts, name, value) end
for key, added in pairs({[slices] = entry.slices, [stored] = entry.stored}) do
  for name, value in pairs(added) do
    if redis.call('HINCRBY', key, name, value) < 1 then redis.call('HDEL', key, name) end
  end
  local excess = redis.call('HLEN', key) - ARGV[4]
  if excess > 0 then
    local names = redis.call('HKEYS', key)
    table.sort(names, function(a, b) return tonumber(a) < tonumber(b) end)
    for i = 1, excess do redis.call('HDEL', key, names[i]) end
  end
end
if #entry.digests > 0 then
  -- Two hashes take turns. Once one is full, the other is emptied to come next.
  local function is_full(key) return redis.call('HLEN', key) >= ARGV[5] / 2 end
  if is_full(digests) then digests, other_digests = other_digests, digests end
  for _, digest in ipairs(entry.digests) do redis.call('HSET', digests, digest, '') end
  if is_full(digests) then redis.call('DEL', other_digests) end
  redis.call('PEXPIRE', digests, ARGV[3])
end
return 1
"""

LEDGER = """#!lua flags=no-writes
local hashes = {}
for i, key in ipairs(KEYS) do hashes[i] = redis.call('HGETALL', key) end
return hashes
"""

# The rest run on a full Redis too: only a working modeller can make room in the window.

IDENTIFY = """#!lua flags=allow-oom
-- ARGV: the layout's version, then names and values. Records them all, unless a later version or
-- another value is recorded: then returns that name and value.
local version = tonumber(redis.call('HGET', KEYS[1], 'version')) or 0
if version > tonumber(ARGV[1]) then return {'version', version} end
for i = 2, #ARGV, 2 do
  local stored = redis.call('HGET', KEYS[1], ARGV[i])
  if stored and stored ~= ARGV[i + 1] then return {ARGV[i], stored} end
end
if version < tonumber(ARGV[1]) then redis.call('HSET', KEYS[1], 'version', ARGV[1]) end
for i = 2, #ARGV, 2 do redis.call('HSETNX', KEYS[1], ARGV[i], ARGV[i + 1]) end
return {}
"""

SHARE_RULES = """#!lua flags=allow-oom
-- KEYS: as for APPEND, then the masks. ARGV: nothing; or an empty chunk, the state of a partition
-- that is behind, the cap on masks, and the fields and values of the proposed rules, of which text
-- and epoch_ms come first.
local rules, window, partitions, masks = KEYS[1], KEYS[2], KEYS[6], KEYS[#KEYS]
local text, epoch = unpack(redis.call('HMGET', rules, 'text', 'epoch_ms'))
if #ARGV > 0 and text ~= ARGV[5] and (tonumber(epoch) or 0) < tonumber(ARGV[7]) then
  local last = redis.call('XADD', window, 'NOMKSTREAM', '*', 'c', ARGV[1]) or '0-0'
  redis.call('DEL', rules)
  redis.call('HSET', rules, 'last_chunk', last, 'has_reset', text and '1' or '0', unpack(ARGV, 4))
  for _, mask in ipairs(redis.call('HMGET', rules, 'mask', 'previous_mask')) do
    redis.call('ZADD', masks, mask, mask)
  end
  redis.call('ZREMRANGEBYRANK', masks, '0', '-' .. (ARGV[3] + 1))
  if text then
    local numbers = redis.call('HKEYS', partitions)
    redis.call('DEL', unpack(KEYS, 3, #KEYS - 1))
    for _, number in ipairs(numbers) do redis.call('HSET', partitions, number, ARGV[2]) end
  end
end
return redis.call('HGETALL', rules)
"""

REMOVE_OPEN_VIEWS = """#!lua flags=allow-oom
-- KEYS: a visitor. ARGV: the earliest time to keep, in the width of a member's.
local count = #redis.call('ZRANGE', KEYS[1], '-', '(' .. ARGV[1], 'BYLEX')
if count > 0 then redis.call('ZREMRANGEBYRANK', KEYS[1], '0', count - 1) end
return count
"""

SWAP_ERASURES = """#!lua flags=allow-oom
-- ARGV: the expected stamp, the new one, the data and the time to live.
if (redis.call('HGET', KEYS[1], 'stamp') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'data', ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[4])
return 1
"""

DELETE_FIELD = """#!lua flags=allow-oom
-- ARGV: a field, and the value that it must still have.
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
return redis.call('HDEL', KEYS[1], ARGV[1])
"""

LEASE = """#!lua flags=allow-oom
-- ARGV: holder, duration. Returns a `LeaseResult`.
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return holder and 2 or 1
"""

SWAP_MODEL = """#!lua flags=allow-oom
-- KEYS: lease, model, staged model. ARGV: holder or '', parent's version, version, the token of the
-- staged model, and the model itself if it is not staged. Returns -1 to ask for that.
local lease, model, staged = unpack(KEYS)
local function finish(result)
  redis.call('DEL', staged)
  return result
end
if ARGV[1] ~= '' and redis.call('GET', lease) ~= ARGV[1] then return finish(0) end
if (tonumber(redis.call('HGET', model, 'version')) or 0) > tonumber(ARGV[2]) then
  return finish(0)
end
if ARGV[5] then
  redis.call('HSET', model, 'model', ARGV[5])
elseif redis.call('HGET', staged, 'token') == ARGV[4] then
  for _, name in ipairs(redis.call('HKEYS', model)) do
    if name ~= 'model' then redis.call('HSET', staged, name, redis.call('HGET', model, name)) end
  end
  if redis.pcall('RENAME', staged, model).err then return finish(-1) end
  redis.call('HDEL', model, 'token')
else
  return -1
end
redis.call('HSET', model, 'version', ARGV[3])
return finish(1)
"""

MARK_PUBLISHED = """#!lua flags=allow-oom
redis.call('HSET', KEYS[1], 'announced', ARGV[1])
"""
