-- What the passing of time does to waiting jobs.

-- Makes ready a bounded number of the jobs whose time has come.
function promote_due()
  local budget = 500
  for _, queue in ipairs(due_members(prefix .. 'due', 50)) do
    local soonest = math.huge
    for _, state in ipairs({'scheduled', 'retry'}) do
      local waiting = prefix .. state .. ':' .. queue
      budget = budget - promote(queue, waiting, due_members(waiting, budget))
      local _, due = ranked(waiting, 0)
      soonest = math.min(soonest, due or soonest)
    end
    local gates = prefix .. 'gates:' .. queue
    if any_due(gates) then mark_ready(queue) end
    local shut = call('ZRANGEBYSCORE', gates, now + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    soonest = math.min(soonest, tonumber(shut[2]) or soonest)
    if soonest == math.huge then
      call('ZREM', prefix .. 'due', queue)
    else
      call('ZADD', prefix .. 'due', soonest, queue)
    end
    if budget == 0 then break end
  end
end

function promote(queue, waiting, ids)
  if #ids == 0 then return 0 end
  call('ZREMRANGEBYRANK', waiting, 0, #ids - 1)
  for _, id in ipairs(ids) do make_ready(load_job(id, queue)) end
  return #ids
end

-- The moment after which a job may no longer start.
function last_start(job)
  return math.min(job.deadline or math.huge, job.expires or math.huge)
end

function watch_deadline(job)
  if job.deadline or job.expires then
    call('ZADD', prefix .. 'deadlines', last_start(job), job.id)
  end
end

-- Finishes a job that is in no index and can no longer start. Returns its final state.
function finish_overdue(job)
  if job.expires == last_start(job) then
    job.reason = 'it expired before it started'
    return finish(job, 'cancelled')
  end
  add_error(job, cjson.encode({type = 'JobTimeout', message = 'its deadline passed', at = now}))
  return finish(job, 'archived')
end

-- An active job is left to its worker, and watched again if it goes back to waiting.
function enforce_deadlines(limit)
  for _, id in ipairs(due_members(prefix .. 'deadlines', limit)) do
    call('ZREM', prefix .. 'deadlines', id)
    local job = load_job(id)
    local state = job and unfinished_state(job)
    if state and state ~= 'active' then
      withdraw(job, state)
      finish_overdue(job)
      report('ended', id)
    end
  end
end
