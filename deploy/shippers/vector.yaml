# Vector: sends each line of nginx's access log to Kafka.
sources:
  access_log:
    type: file
    include: [/var/log/nginx/access.log]

sinks:
  visitprofiles:
    type: kafka
    inputs: [access_log]
    bootstrap_servers: localhost:9092
    topic: access-logs
    compression: lz4
    encoding:
      codec: text
    message_timeout_ms: 0 # Wait out an outage of any length.
    acknowledgements:
      enabled: true # The place in the file moves on only once Kafka has the line.
