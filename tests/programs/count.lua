-- For wrk: says when it has had as many replies as its argument asks for.
function init(arguments)
	missing = tonumber(arguments[1])
end

function response()
	missing = missing - 1
	if missing == 0 then
		io.write("enough\n")
		io.flush()
	end
end
