"""A combined log to sessions with one DuckDB query: `duckdb_sessions.py LOG OUTPUT`.

It keeps successful GETs, drops assets and robots that name themselves, cuts at gaps of 45 minutes,
and writes the fields that `visitprofiles sessions` does, with the sessions in any order.
"""

import sys

import duckdb

QUERY = r"""
COPY (
    WITH views AS (
        SELECT
            hash(address, agent) AS visitor,
            try_strptime(day || zone, '[%d/%b/%Y:%H:%M:%S%z]')::TIMESTAMP AS time,
            split_part(split_part(request, ' ', 2), '?', 1) AS page
        FROM read_csv(
            $log, auto_detect = false, header = false, delim = ' ', quote = '"', escape = '\',
            ignore_errors = true,
            columns = {
                address: VARCHAR, identity: VARCHAR, "user": VARCHAR, day: VARCHAR, zone: VARCHAR,
                request: VARCHAR, status: SMALLINT, size: VARCHAR, referrer: VARCHAR, agent: VARCHAR
            }
        )
        WHERE (status = 200 OR status = 304)
            AND starts_with(request, 'GET ')
            AND NOT regexp_matches(request, '\.(css|js|png|jpe?g|gif|ico|svg|woff2?|ttf|eot)[? ]')
            AND NOT (
                agent LIKE '%bot%' OR agent LIKE '%Bot%' OR agent LIKE '%rawl%'
                OR agent LIKE '%pider%' OR agent LIKE '%Slurp%'
            )
    ),
    marked AS (
        SELECT *, coalesce(time - lag(time) OVER history > INTERVAL 45 MINUTES, true) AS begins
        FROM views
        WINDOW history AS (PARTITION BY visitor ORDER BY time)
    ),
    numbered AS (
        SELECT *, count(nullif(begins, false)) OVER history AS session
        FROM marked
        WINDOW history AS (PARTITION BY visitor ORDER BY time)
    )
    SELECT visitor, min(time) AS start, max(time) AS "end", list(page ORDER BY time) AS pages
    FROM numbered
    GROUP BY visitor, session
) TO $output (FORMAT json)
"""

log, output = sys.argv[1:]
database = duckdb.connect(config={"preserve_insertion_order": False})
database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
# Bound parameters would have DuckDB import pandas, where that is installed.
database.execute(QUERY.replace("$log", f"'{log}'").replace("$output", f"'{output}'"))
