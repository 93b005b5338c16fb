-- Ends a lease's right to claim, so that its jobs can be taken back.
-- request: lease, lease_ms, only_if_expired
-- Returns false if there is nothing to do, else 1 if its worker had been told to stop, or 0.
allow_when_full()
local good_until = call('ZSCORE', prefix .. 'leases', request.lease)
if not good_until or (request.only_if_expired and tonumber(good_until) > now) then return false end
call('SADD', prefix .. 'leases:revoked', request.lease)
-- Others keep off for a while; if the caller dies too, the lease expires again.
call('ZADD', prefix .. 'leases', now + request.lease_ms, request.lease)
return call('SISMEMBER', prefix .. 'leases:stopping', request.lease)
