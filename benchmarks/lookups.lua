-- For wrk: asks for the paths in a file in turn, and prints its figures as JSON.
-- Arguments: the file, milliseconds to wait between requests, and text that each answer must hold.
-- A line that starts with "POST " is sent so.
local requests, at, pause, expected, threads = {}, 0, 0, "", {}
wrong = 0

function setup(thread) table.insert(threads, thread) end

function init(arguments)
  for line in io.lines(arguments[1]) do
    local path = line:match("^POST (.*)")
    table.insert(requests, wrk.format(path and "POST" or "GET", path or line))
  end
  pause, expected = tonumber(arguments[2]), arguments[3]
  if pause == 0 then delay = nil end
end

function delay() return math.random(0, 2 * pause) end

function request()
  at = at % #requests + 1
  return requests[at]
end

function response(status, headers, body)
  if status >= 300 or not (body or ""):find(expected, 1, true) then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format(
    '{"requests":%d,"seconds":%f,"wrong":%d,"p50_ms":%f,"p99_ms":%f,"max_ms":%f}',
    summary.requests, summary.duration / 1e6, threads[1]:get("wrong") + failed,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3))
end
