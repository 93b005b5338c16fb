-- Counters and histograms, as fields "QUEUE TASK NAME" of one hash.

-- Past 2,000 pairs of queue and task, new ones share a label, so the hash is bounded.
function series_of(queue, task)
  local series, known = queue .. ' ' .. task, prefix .. 'series'
  if call('SISMEMBER', known, series) == 0 then
    if call('SCARD', known) >= 2000 then return '(other) (other) ' end
    call('SADD', known, series)
  end
  return series .. ' '
end

function count(queue, task, name, amount)
  call('HINCRBY', prefix .. 'metrics', series_of(queue, task) .. name, amount)
end

function count_runs(outcome, positions)
  local series = series_of(outcome.queue, outcome.task)
  local name = outcome.error and 'failed' or outcome.kind
  call('HINCRBY', prefix .. 'metrics', series .. name, #positions)
  observe(series .. 'ran:', outcome.ran, positions)
  observe(series .. 'waited:', outcome.waited, positions)
end

-- Buckets are named by their upper bound in ms, and are not cumulative.
function observe(name, values, positions)
  local bounds, buckets, sum = request.bounds, {}, 0
  local last, bucket = #bounds, 1
  for i = 1, #positions do
    local value = values[positions[i]]
    -- Neighbours mostly share a bucket, so the search starts from the last one.
    while bucket <= last and value > bounds[bucket] do bucket = bucket + 1 end
    while bucket > 1 and value <= bounds[bucket - 1] do bucket = bucket - 1 end
    buckets[bucket], sum = (buckets[bucket] or 0) + 1, sum + value
  end
  for index, amount in pairs(buckets) do
    call('HINCRBY', prefix .. 'metrics', name .. (bounds[index] or 'inf'), amount)
  end
  call('HINCRBYFLOAT', prefix .. 'metrics', name .. 'sum', sum)
end
