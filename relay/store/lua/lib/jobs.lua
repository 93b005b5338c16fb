-- Reading and writing one job.
--
-- A `job` here is its facts: all that Lua needs to know, without the payload. A plain job has no
-- stored facts until something happens to it, and its record is small enough to read instead.

-- `queue` serves when the record is unreadable.
function facts_from_record(id, queue)
  local record = call('HGET', prefix .. 'jobs', id)
  if not record and not queue then return nil end
  local enqueued, its_queue, task = string.match(record or '', '^%[(%d+),"([^"]+)","([^"]+)"')
  return {
    id = id, queue = queue or its_queue or '', task = task or '(unknown)',
    enqueued = tonumber(enqueued) or now,
  }
end

function load_job(id, queue)
  local facts = call('HGET', prefix .. 'facts', id)
  return facts and cjson.decode(facts) or facts_from_record(id, queue)
end

function save_job(job)
  call('HSET', prefix .. 'facts', job.id, cjson.encode(job))
end

-- A job's state follows from the index that holds it, so the two cannot disagree.
function unfinished_state(job)
  if call('HEXISTS', prefix .. 'active:' .. job.queue, job.id) == 1 then return 'active' end
  for _, state in ipairs({'scheduled', 'retry', 'throttled'}) do
    if call('ZSCORE', prefix .. state .. ':' .. job.queue, job.id) then return state end
  end
  return 'pending'
end

-- Finds any id. Returns its state and its job, or nothing; a finished job also has `index`,
-- and its outcome comes third. One that is past its retention comes back with no state.
function find_job(id)
  local outcome = call('HGET', prefix .. 'outcomes', id)
  if not outcome then
    local job = load_job(id)
    return job and unfinished_state(job), job
  end
  local state, queue = string.match(outcome, '^%["(%a+)","([^"]*)"')
  local job = load_job(id, queue)
  job.index = state .. ':' .. queue
  local kept_until = call('ZSCORE', prefix .. job.index, id)
  if not kept_until then
    job.index = 'valueless:' .. queue
    kept_until = call('ZSCORE', prefix .. job.index, id)
  end
  return tonumber(kept_until or 0) > now and state or nil, job, outcome
end

-- `entry` is one line of JSON. A job keeps its first error and the latest seven.
function add_error(job, entry)
  local entries = {}
  for line in string.gmatch(call('HGET', prefix .. 'errors', job.id) or '', '[^\n]+') do
    table.insert(entries, line)
  end
  table.insert(entries, entry)
  if #entries > 8 then table.remove(entries, 2) end
  call('HSET', prefix .. 'errors', job.id, table.concat(entries, '\n'))
end

function erase_jobs(ids)
  for _, hash in ipairs({'jobs', 'facts', 'outcomes', 'errors'}) do
    if exists(prefix .. hash) then call('HDEL', prefix .. hash, unpack(ids)) end
  end
end
