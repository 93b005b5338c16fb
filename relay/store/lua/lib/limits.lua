-- The limiters' arithmetic. A permit is {key, kind, limit} and, by kind:
--   concurrent  at most `limit` holders, each until it releases or its time is up
--   bucket      `limit` starts in each fixed `per` ms
--   window      `limit` starts in any `per` ms
--   leaky       `limit` points at once, refilled over `per` ms; a start takes `cost`
-- The key covers the kind and the period, so permits that share one differ in their limit at most.
-- A limiter's state notes the last limit beside its numbers, for the listing.

-- Nothing if the permit is free now; else when to ask again, math.huge being "on a release".
function refused_until(permit)
  local state, moment = prefix .. 'limiter:' .. permit.key, now
  if permit.kind == 'concurrent' then
    local held = call('ZCARD', state)
    if held >= permit.limit and held - call('ZREMRANGEBYSCORE', state, '-inf', now) >= permit.limit then
      moment = select(2, ranked(state, 0))
    end
  elseif permit.kind == 'bucket' then
    local ends, used = bucket_use(permit, now)
    moment = used >= permit.limit and ends or ends - permit.per
  elseif permit.kind == 'window' then
    local oldest = noted(call('LINDEX', state, -permit.limit))
    if oldest then moment = oldest + permit.per + start_margin(permit) end
  else
    -- A hair less, or rounding would refuse the last start of a burst.
    moment = leaky_empty_at(permit, permit.cost or 1) - permit.per - 0.01
  end
  if moment > now then return math.ceil(moment) end
end

-- The time and the limit in an entry of a window or a leaky bucket.
function noted(entry)
  if not entry then return nil end
  local moment, limit = string.match(entry, '^(%S+) (%S+)$')
  return tonumber(moment), tonumber(limit)
end

-- Handlers start a moment after their claim, and not all equally late. The margin keeps that
-- from squeezing one start too many into a window.
function start_margin(permit)
  return math.min(permit.per / 50, 20)
end

-- The end of the window that a start at `moment` counts in, its starts, and how many of those
-- came so late that they count in the next one too. A waiting block may have opened a later window.
function bucket_use(permit, moment)
  local ends = (math.floor(moment / permit.per) + 1) * permit.per
  local stored = call('HMGET', prefix .. 'limiter:' .. permit.key, 'ends', 'used', 'late')
  local its_end = tonumber(stored[1]) or 0
  if its_end >= ends then return its_end, tonumber(stored[2]), tonumber(stored[3]) end
  return ends, its_end == ends - permit.per and tonumber(stored[3]) or 0, 0
end

-- When the bucket would have drained if `cost` more points went in now.
function leaky_empty_at(permit, cost)
  local empty_at = noted(call('GET', prefix .. 'limiter:' .. permit.key)) or now
  return math.max(empty_at, now) + cost * permit.per / permit.limit
end

function take_permit(permit, holder, held_until)
  if permit.kind ~= 'concurrent' then return count_start(permit, now) end
  call('ZADD', prefix .. 'limiter:' .. permit.key, held_until, holder)
  keep_limiter(permit.key, held_until)
end

-- `limiters` records when each one's state stops mattering, for trimming.
function keep_limiter(key, idle_at)
  call('ZADD', prefix .. 'limiters', 'GT', idle_at, key)
end

function count_start(permit, moment)
  local state = prefix .. 'limiter:' .. permit.key
  if permit.kind == 'bucket' then
    local ends, used, late = bucket_use(permit, moment)
    if moment >= ends - start_margin(permit) then late = late + 1 end
    call('HSET', state, 'ends', ends, 'used', used + 1, 'late', late, 'limit', permit.limit)
    keep_limiter(permit.key, late > 0 and ends + permit.per or ends)
  elseif permit.kind == 'window' then
    local span = permit.per + start_margin(permit)
    local length = call('RPUSH', state, string.format('%d %d', moment, permit.limit))
    -- Two out for one in shrinks the list, at a bounded cost.
    for _ = 1, math.min(length - 1, 2) do
      if noted(call('LINDEX', state, 0)) + span > now then break end
      call('LPOP', state)
    end
    keep_limiter(permit.key, moment + span)
  else
    pour(permit, permit.cost or 1)
  end
end

-- Adds points to a leaky bucket, or with a negative number takes them out.
function pour(permit, points)
  local empty_at = storable_time(leaky_empty_at(permit, points))
  call('SET', prefix .. 'limiter:' .. permit.key, string.format('%.17g %d', empty_at, permit.limit))
  keep_limiter(permit.key, empty_at)
  if points < 0 then open_gates(permit.key) end
end

function release_permit(permit, holder)
  if permit.kind ~= 'concurrent' then return end
  local state = prefix .. 'limiter:' .. permit.key
  call('ZREM', state, holder)
  if exists(waiting_blocks(permit.key), prefix .. 'lines:' .. permit.key) then
    hand_to_block(permit)
    -- Also after a hand-over: a line that waited for a job's release now waits for a lease's end.
    open_gates(permit.key)
  end
  local _, last = ranked(state, -1)
  if not last then
    call('ZREM', prefix .. 'limiters', permit.key)
  elseif last < math.huge then
    call('ZADD', prefix .. 'limiters', last, permit.key)
  end
end

-- The first permit that is not free, and when to ask again. They are taken together or not at all.
function first_refusal(permits)
  for _, permit in ipairs(permits) do
    local moment = refused_until(permit)
    if moment then return permit.key, moment end
  end
end
