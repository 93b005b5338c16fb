-- The limiters' arithmetic. A permit is {key, kind, limit} and, by kind:
--   concurrent  at most `limit` holders, each until it releases or its time is up
--   bucket      `limit` starts in each fixed `per` ms
--   window      `limit` starts in any `per` ms
--   leaky       `limit` points at once, refilled over `per` ms; a start takes `cost`

-- Nothing if the permit is free now; else when to ask again, math.huge being "on a release".
function refused_until(permit)
  local state, moment = prefix .. 'limiter:' .. permit.key, now
  if permit.kind == 'concurrent' then
    call('ZREMRANGEBYSCORE', state, '-inf', now)
    if call('ZCARD', state) >= permit.limit then moment = select(2, ranked(state, 0)) end
  elseif permit.kind == 'bucket' then
    local ends, used = bucket_use(permit)
    if used >= permit.limit then moment = ends end
  elseif permit.kind == 'window' then
    local oldest = call('LINDEX', state, -permit.limit)
    if oldest then moment = oldest + window_span(permit) end
  else
    moment = leaky_empty_at(permit, permit.cost or 1) - permit.per
  end
  if moment > now then return math.ceil(moment) end
end

-- Handlers start a moment after their claim, and not all equally late. The margin keeps that
-- from squeezing one start too many into a window.
function window_span(permit)
  return permit.per + math.min(permit.per / 100, 20)
end

function bucket_use(permit)
  local ends = (math.floor(now / permit.per) + 1) * permit.per
  local stored = call('HMGET', prefix .. 'limiter:' .. permit.key, 'ends', 'used')
  return ends, tonumber(stored[1]) == ends and tonumber(stored[2]) or 0
end

-- When the bucket would have drained if `cost` more points went in now.
function leaky_empty_at(permit, cost)
  local empty_at = tonumber(call('GET', prefix .. 'limiter:' .. permit.key)) or now
  return math.max(empty_at, now) + cost * permit.per / permit.limit
end

-- `limiters` records when each one's state stops mattering, for trimming.
function take_permit(permit, holder, held_until)
  local state, idle_at = prefix .. 'limiter:' .. permit.key, held_until
  if permit.kind == 'concurrent' then
    call('ZADD', state, held_until, holder)
  elseif permit.kind == 'bucket' then
    local ends, used = bucket_use(permit)
    call('HSET', state, 'ends', ends, 'used', used + 1)
    idle_at = ends
  elseif permit.kind == 'window' then
    call('RPUSH', state, now)
    -- Two out for one in shrinks the list, at a bounded cost.
    for _ = 1, 2 do
      if call('LINDEX', state, 0) + window_span(permit) > now then break end
      call('LPOP', state)
    end
    idle_at = now + window_span(permit)
  else
    idle_at = leaky_empty_at(permit, permit.cost or 1)
    call('SET', state, idle_at)
  end
  call('ZADD', prefix .. 'limiters', 'GT', idle_at, permit.key)
end

function release_permit(permit, holder)
  if permit.kind ~= 'concurrent' then return end
  local state = prefix .. 'limiter:' .. permit.key
  call('ZREM', state, holder)
  local _, last = ranked(state, -1)
  if not last then
    call('ZREM', prefix .. 'limiters', permit.key)
  elseif last < math.huge then
    call('ZADD', prefix .. 'limiters', last, permit.key)
  end
  open_gates(permit.key)
end

-- The first permit that is not free, and when to ask again. They are taken together or not at all.
function first_refusal(permits)
  for _, permit in ipairs(permits) do
    local moment = refused_until(permit)
    if moment then return permit.key, moment end
  end
end
