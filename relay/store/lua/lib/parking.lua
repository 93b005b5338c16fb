-- Jobs over a limit stand in a line for each queue and limiter. The line's gate, in `gates:Q`,
-- says when a claim should next try its head; a line that waits for a release has no gate.
-- Claims take jobs straight from the line, so no wake-up can be lost with a woken job.

function line_key(queue, limiter)
  return prefix .. 'line:' .. queue .. ' ' .. limiter
end

function set_gate(queue, limiter, moment)
  if moment == math.huge then
    call('ZREM', prefix .. 'gates:' .. queue, limiter)
    return
  end
  call('ZADD', prefix .. 'gates:' .. queue, moment, limiter)
  if moment > now then mark_due(queue, moment) else mark_ready(queue) end
end

function open_gates(limiter)
  for _, queue in ipairs(call('SMEMBERS', prefix .. 'lines:' .. limiter)) do
    set_gate(queue, limiter, now)
  end
end

-- A job keeps its ticket when it moves to another line, and so its seniority.
function park(job, limiter, reopens)
  local line = line_key(job.queue, limiter)
  job.line, job.ticket = limiter, job.ticket or next_ticket()
  save_job(job)
  call('ZADD', line, job.ticket, job.id)
  call('ZADD', prefix .. 'throttled:' .. job.queue, now, job.id)
  if reopens and call('ZRANK', line, job.id) == 0 then
    call('SADD', prefix .. 'lines:' .. limiter, job.queue)
    call('SADD', prefix .. 'lines', limiter)
    set_gate(job.queue, limiter, reopens)
  end
end

function unpark(job)
  local limiter, line = job.line, line_key(job.queue, job.line)
  job.line = nil
  save_job(job)
  call('ZREM', line, job.id)
  call('ZREM', prefix .. 'throttled:' .. job.queue, job.id)
  if exists(line) then return end
  set_gate(job.queue, limiter, math.huge)
  call('SREM', prefix .. 'lines:' .. limiter, job.queue)
  if not exists(prefix .. 'lines:' .. limiter) then call('SREM', prefix .. 'lines', limiter) end
end

-- Parks a job that is over a limit, or that would overtake a line. Returns whether it did.
function park_if_limited(job, may_overtake)
  for _, permit in ipairs(may_overtake and {} or job.limits) do
    if exists(line_key(job.queue, permit.key)) then
      park(job, permit.key)
      return true
    end
  end
  local limiter, reopens = first_refusal(job.limits)
  if limiter then park(job, limiter, reopens) end
  return limiter ~= nil
end
