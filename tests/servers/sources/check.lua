-- For wrk: every answer must be a 200 whose body is "ok".
local threads = {}
wrong = 0

function setup(thread)
	table.insert(threads, thread)
end

function response(status, _, body)
	if status ~= 200 or body ~= "ok" then
		wrong = wrong + 1
	end
end

function done(summary)
	local failed = summary.errors
	local errors = failed.connect + failed.read + failed.write + failed.timeout

	for _, thread in ipairs(threads) do
		errors = errors + thread:get("wrong")
	end
	print(string.format("requests=%d errors=%d", summary.requests, errors))
end
