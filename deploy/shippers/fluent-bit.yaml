# Fluent Bit: sends each line of nginx's access log to Kafka.
service:
  flush: 0.2

pipeline:
  inputs:
    - name: tail
      tag: access_log
      path: /var/log/nginx/access.log
      db: /var/lib/fluent-bit/access-log.db # The place in the file. Its folder must exist.
      mem_buf_limit: 32MB
      skip_long_lines: on # Otherwise one long line stops the whole file.

  outputs:
    - name: kafka
      match: access_log
      brokers: localhost:9092
      topics: access-logs
      rdkafka.compression.codec: lz4
      # Wait out an outage of any length.
      rdkafka.message.timeout.ms: 0
      queue_full_retries: 0
      retry_limit: no_limits
