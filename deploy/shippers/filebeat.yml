# Filebeat: sends each line of nginx's access log to Kafka.
filebeat.inputs:
  - type: filestream
    id: access-log
    paths: [/var/log/nginx/access.log]

queue.mem:
  flush.timeout: 1s # The default holds lines back for 10 s.

output.kafka:
  hosts: ["localhost:9092"]
  topic: access-logs
  version: "2.1.0" # The oldest protocol that Kafka 4 accepts.
  compression: lz4
  required_acks: -1
  codec.format:
    string: "%{[message]}" # The bare line is a fraction of the size of Filebeat's JSON.
