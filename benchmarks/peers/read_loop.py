"""An aiokafka loop that only reads. Arguments: brokers, topic, records. Prints its seconds."""

import gc
import sys
import time

import uvloop
from aiokafka import AIOKafkaConsumer


async def main(brokers, topic, wanted):
    options = {"bootstrap_servers": brokers, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(topic, **options) as consumer:
        gc.freeze()
        gc.set_threshold(200_000)
        started, count = time.perf_counter(), 0
        while count < int(wanted):
            fetched = await consumer.getmany(timeout_ms=1000, max_records=30_000)
            count += sum(map(len, fetched.values()))
        print(time.perf_counter() - started, count)


uvloop.run(main(*sys.argv[1:]))
